ARG PYTHON=docker.io/library/python:3.13-slim

FROM ${PYTHON} AS build
COPY . /src
RUN python -m venv --without-pip /opt/descheduler
RUN python -m pip --python /opt/descheduler/bin/python install --no-cache-dir --no-compile --no-deps -r /src/requirements.txt /src
# The job uses only the `kubernetes` package's configuration, and neither its generated client nor its asyncio one.
RUN cd /opt/descheduler/lib/python*/site-packages \
    && find kubernetes/client/api kubernetes/client/models -type f ! -name __init__.py -delete \
    && find numpy -type d -name tests -prune -exec rm -r {} + \
    && rm -r kubernetes/aio aiohttp aiohttp_retry aiohappyeyeballs aiosignal frozenlist multidict propcache yarl
# If a later version of a package does need any of that, the build fails here and not in a cluster.
RUN /opt/descheduler/bin/python -B -c "import descheduler, importlib, pkgutil; \
[importlib.import_module(each.name) for each in pkgutil.walk_packages(descheduler.__path__, 'descheduler.') if '__main__' not in each.name]"
# The root is read-only in a pod, and the base image has no bytecode: without this, every run would compile.
RUN python -m compileall -q /opt/descheduler

FROM ${PYTHON}
COPY --from=build /opt/descheduler /opt/descheduler
RUN ln -s /opt/descheduler/bin/descheduler /bin/descheduler
RUN python -m compileall -q -x 'site-packages|/test/|idlelib|lib2to3' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
USER 65532:65532
ENTRYPOINT ["/bin/descheduler"]
