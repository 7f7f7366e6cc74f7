import numpy as np
import pytest
import torch
from ignite.engine import Events
from running import CHEST, KNEE, QUICK, TEXT, begin, metrics, predictions, probabilities, run_config

from monai_temporal.engines import trainer as trainer_module
from monai_temporal.training.fold_stages import FoldStages
from monai_temporal.utils.errors import InputError

pytestmark = pytest.mark.gpu


def classifier_trainer(manifest, folder, **changes):
    run = begin(KNEE, manifest=manifest, output_dir=folder, device="cuda", recalibration=changes)
    stages = FoldStages(run, run.plan.folds[0])
    return stages.classifier(stages.teaching()).trainer(None)


@pytest.mark.parametrize("bundle", [CHEST, KNEE, TEXT], ids=lambda bundle: bundle.name)
def test_a_bundle_trained_on_cuda_predicts_alike_on_both_devices(bundle, request, tmp_path):
    manifest = request.getfixturevalue("chest_manifest" if bundle == CHEST else "knee_manifest")
    run_config(bundle, "pipeline.yaml", manifest=manifest, output_dir=tmp_path, **QUICK | {"device": "cuda"})
    assert metrics(tmp_path)["versions"]["device"] == torch.cuda.get_device_name()
    for device in ("cpu", "cuda"):
        run_config(
            tmp_path / "bundle", "inference.json", dataset_dir=manifest, output_dir=tmp_path / device, device=device
        )
    np.testing.assert_allclose(*(probabilities(predictions(tmp_path / name)) for name in ("cpu", "cuda")), atol=0.01)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_step_is_in_16_bits_with_its_loss_in_32_and_never_waits_for_the_gpu(
    dtype, knee_manifest, tmp_path, monkeypatch
):
    monkeypatch.setattr(trainer_module, "fast_dtype", lambda device: dtype)
    trainer, seen = classifier_trainer(knee_manifest, tmp_path, epochs=2, averaging=0.9, clip=1, distillation=1), set()
    trainer.network.head.register_forward_hook(lambda module, inputs, output: seen.add(output[1].dtype))
    trainer.add_event_handler(Events.ITERATION_STARTED(after=1), lambda: torch.cuda.set_sync_debug_mode("error"))
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: torch.cuda.set_sync_debug_mode("default"))
    assert next(iter(trainer.data_loader))["inputs"].is_pinned()
    try:
        trainer.run()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert dtype in seen and trainer.state.output["loss"].dtype == torch.float32


def test_a_full_gpu_names_a_smaller_batch(knee_manifest, tmp_path):
    trainer = classifier_trainer(knee_manifest, tmp_path, batch_size=32)
    trainer.network.register_forward_pre_hook(lambda *_: torch.empty(2**40, device="cuda"))
    with pytest.raises(InputError, match=r"ran out of memory with a batch_size of 32\. Try 16"):
        trainer.run()
