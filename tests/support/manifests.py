"""Builds what we ship, and finds things in it."""

import subprocess

import yaml

from tests.support.control_plane import collection
from tests.support.programs import ROOT, find, until


def output_of(program, *arguments):
    done = subprocess.run([find(program), *arguments], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    return [document for document in yaml.load_all(done.stdout, yaml.CSafeLoader) if document]


def build(path):
    return output_of("kustomize", "build", path)


def the(objects, kind, prefix="descheduler"):
    (found,) = [each for each in objects if each["kind"] == kind and each["metadata"]["name"].startswith(prefix)]
    return found


def template_of(each):
    spec = each.get("spec", {})
    return spec.get("jobTemplate", each).get("spec", {}).get("template")


RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


def install_crd(plane, crd):
    plane.request("POST", collection(crd), crd)
    spec = crd["spec"]
    until(lambda: plane.request("GET", f"/apis/{spec['group']}/v1/{spec['names']['plural']}").status == 200)
