import re

import pytest

from tests.support import builders as b
from tests.support.control_plane import collection
from tests.support.manifests import RESTRICTED, install_crd, template_of


@pytest.fixture
def accepts(plane):
    # A stand-in for the Prometheus Operator's, so a ServiceMonitor's own fields are not checked.
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "monitoring.coreos.com", "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"}}
    spec |= {"scope": "Namespaced", "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}]}
    install_crd(
        plane,
        b.resource(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"servicemonitors.{spec['group']}", spec=spec
        ),
    )

    def check(objects, scope):
        plane.add(b.namespace(scope, **RESTRICTED))
        templates = list(filter(None, map(template_of, objects)))
        pods = [b.resource("v1", "Pod", "probe", scope, spec=template["spec"]) for template in templates]
        for each in [each for each in objects + pods if each["kind"] != "Namespace"]:
            reply = plane.request("POST", f"{collection(each)}?dryRun=All&fieldValidation=Strict", each)
            assert (reply.status, reply.headers.get("Warning")) == (201, None), reply.data
        config_maps = {each["metadata"]["name"] for each in objects if each["kind"] == "ConfigMap"}
        assert set(re.findall(r"'configMap(?:Ref)?': {'name': '([^']*)", str(templates))) == config_maps
        privileged = b.resource("v1", "Pod", "probe", scope, spec={"containers": [b.container()]})
        assert plane.request("POST", f"{collection(privileged)}?dryRun=All", privileged).status == 403

    return check
