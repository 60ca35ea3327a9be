name: Review a descheduler policy
description: Validates a policy, and comments on the pull request with the evictions that the change adds or removes.
inputs:
  policy:
    description: The file that holds the policy.
    required: true
  snapshot:
    description: A file from `descheduler snapshot`. Without it or `kubeconfig`, the policy is only validated.
    default: ""
  kubeconfig:
    description: The path of a kubeconfig, to read the live cluster in place of a snapshot.
    default: ""
  chart-values:
    description: The Helm chart's own values file, if the policy is in partial Helm values.
    default: ""
  artifact:
    description: The name under which the HTML pages are attached to the run.
    default: descheduler-review
  strict:
    description: Whether warnings fail the check.
    default: "true"
  token:
    description: A token that may write pull-request comments.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.13"
        update-environment: false
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/descheduler"
        "$RUNNER_TEMP/descheduler/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/requirements.txt" "$GITHUB_ACTION_PATH"
    - shell: bash
      env:
        POLICY: ${{ inputs.policy }}
        SNAPSHOT: ${{ inputs.snapshot }}
        CLUSTER: ${{ inputs.kubeconfig }}
        CHART_VALUES: ${{ inputs.chart-values }}
        PAGES: ${{ runner.temp }}/${{ inputs.artifact }}
        STRICT: ${{ inputs.strict }}
        GH_TOKEN: ${{ inputs.token }}
        BASE: ${{ github.event.pull_request.base.sha }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: PATH="$RUNNER_TEMP/descheduler/bin:$PATH" bash "$GITHUB_ACTION_PATH/.github/review.sh"
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/${{ inputs.artifact }}
        if-no-files-found: ignore
