name: CI
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest # It has conda.
    timeout-minutes: 15
    strategy:
      matrix:
        python: ["3.11", "3.13"] # The oldest that we support, and the image's.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
  image:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install --yes buildah debootstrap debian-archive-keyring
      - run: make .venv/installed-test tools
      - run: sudo make image-test
