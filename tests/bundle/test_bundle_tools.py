"""MONAI's own tools, on every bundle as it is shipped and as a run writes it."""

import logging

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow, ckpt_export, load, onnx_export, verify_metadata, verify_net_in_out
from running import CHEST, KNEE, TEXT

from monai_temporal.utils.files import file_digest, read_json, shipped_bundle
from monai_temporal.workflows.film_model import bundle_object

SHIPPED = {"lungs": shipped_bundle("lung_segmentation"), "knee": KNEE, "chest": CHEST, "text": TEXT}
TRAINED = ["lungs", "knee", "chest_run", "knee_run", "text_run"]
EVERY = [*TRAINED, "chest", "text"]


@pytest.fixture
def bundle(request):
    return SHIPPED.get(request.param) or request.getfixturevalue(request.param) / "bundle"


def files(bundle):
    return {"meta_file": str(bundle / "configs/metadata.json"), "config_file": str(bundle / "configs/inference.json")}


def exported(export, bundle, path, **options):
    export(
        "network_def", str(path), str(bundle / "models/model.pt"), bundle_root=str(bundle), **files(bundle), **options
    )
    return str(path)


def films_and_logits(bundle):
    shape = read_json(bundle / "configs/metadata.json")["network_data_format"]["inputs"]["image"]["spatial_shape"]
    films = torch.rand(1, 1, *shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return films, bundle_object(bundle, "model", device="cpu").network(films)


@pytest.mark.parametrize("bundle", EVERY, indirect=True)
def test_a_bundle_has_the_zoos_layout_and_properties(bundle):
    verify_net_in_out("network_def", device="cpu", **files(bundle))
    workflow = ConfigWorkflow(**files(bundle), workflow_type="infer", logging_file=False)
    workflow.initialize()
    assert workflow.check_properties() == []
    assert all((bundle / name).is_file() for name in ("LICENSE", "docs/README.md", "configs/logging.conf"))


@pytest.mark.parametrize("bundle", EVERY, indirect=True)
def test_the_metadata_fits_monais_schema(bundle, shared, caplog):
    schema = shared / "data" / "meta_schema_20240725.json"
    with caplog.at_level(logging.INFO):
        verify_metadata(files(bundle)["meta_file"], str(schema), hash_val=file_digest(schema), hash_type="sha256")
    assert "verified with no error" in caplog.text


@pytest.mark.parametrize("bundle", TRAINED, indirect=True)
def test_monai_loads_and_scripts_the_trained_weights(bundle, tmp_path):
    films, logits = films_and_logits(bundle)
    loaded = load(bundle.name, bundle_dir=bundle.parent, workflow_type="inference", device="cpu").eval()
    for network in (loaded, torch.jit.load(exported(ckpt_export, bundle, tmp_path / "model.ts"))):
        torch.testing.assert_close(network(films), logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("bundle", TRAINED, indirect=True)
def test_onnx_runtime_agrees_with_pytorch(bundle, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    films, logits = films_and_logits(bundle)
    session = runtime.InferenceSession(exported(onnx_export, bundle, tmp_path / "model.onnx"))
    found = session.run(None, {session.get_inputs()[0].name: films.numpy()})[0]
    np.testing.assert_allclose(found, logits, atol=1e-4, rtol=0)
