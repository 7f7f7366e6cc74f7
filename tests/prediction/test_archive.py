"""However a prediction is divided, among processes or into groups of patients, it gives the same files."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
import torch
from PIL import Image, ImageFilter
from running import command, free_port, predictions, run_config, run_in_monai
from test_nothing_twice import results
from test_timeline import patients

import monai_temporal as mt
from monai_temporal.data import Phantom
from monai_temporal.data.tables import write_table
from monai_temporal.prediction import shares
from monai_temporal.prediction.folder import gather_shares, journalled
from monai_temporal.prediction.journal import Entry, Journal
from monai_temporal.prediction.notice import UNLIKE
from monai_temporal.prediction.sorted_table import SortedTable
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.utils.ranks import Ranks, own_device
from monai_temporal.workflows import inference
from monai_temporal.workflows.film_model import FilmModel


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Sharpened films in no order. One is missing, and some have no patient or no date."""
    manifest = Phantom(patients=14, visits=(1, 3), size=96, seed=41).write(tmp_path_factory.mktemp("archive"))
    for path in (manifest.parent / "images").iterdir():
        Image.open(path).convert("L").filter(ImageFilter.UnsharpMask(2, 400, 0)).save(path)
    table = pd.read_csv(manifest).sample(frac=1, random_state=0, ignore_index=True)
    table = table[["image", "mask", "patient_id", "day"]]
    table.loc[[3, 4], "patient_id"] = None
    table.loc[5, "day"] = None
    table.loc[6, ["image", "patient_id"]] = ["missing.png", "=alone"]
    table.to_csv(manifest, index=False)
    return manifest


@pytest.fixture
def torchrun(monkeypatch):
    """Starts torchrun on this machine. Whatever still runs at the end of the test is stopped."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    port = free_port()
    started = []

    def start(launching, arguments):
        launcher = ["-m", "torch.distributed.run", "--master_addr=127.0.0.1", f"--master_port={port}", *launching]
        words = [sys.executable, *launcher, *map(str, arguments)]
        started.append(subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        return started[-1]

    yield start
    torch.set_num_threads(threads)
    for process in started:
        process.terminate()
        process.communicate()


def finished(process):
    log = process.communicate(timeout=600)[0]
    assert process.returncode == 0, log[-3000:]
    return log


def test_after_one_of_two_machines_is_killed_three_processes_do_the_rest_and_give_the_files_of_one(
    chest_run, archive, torchrun, tmp_path, monkeypatch, caplog
):
    bundle = chest_run / "bundle"
    options = {"heatmaps": True, "batch_size": 3, "inferer#_target_": "stalling.Stalling"}
    monkeypatch.setenv("ENCODED", str(tmp_path))
    run_config(bundle, "inference.json", dataset_dir=archive, output_dir=tmp_path / "one", **options)
    films = (tmp_path / "alone").stat().st_size
    assert caplog.text.count(UNLIKE) == 1

    (tmp_path / "stall").touch()
    in_monai = command(bundle, "inference.json", dataset_dir=archive, output_dir=tmp_path / "many", **options)
    machines = [torchrun(["--nnodes=2", f"--node_rank={number}"], in_monai[1:]) for number in range(2)]
    while not (tmp_path / "pid").exists():
        assert machines[1].poll() is None, machines[1].stdout.read()
        time.sleep(0.05)
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    logs = [machine.communicate(timeout=600)[0] for machine in machines]
    assert "run the same command again" in logs[0]
    assert all(machine.returncode for machine in machines) and not (tmp_path / "many/predictions.csv").exists()
    recorded = sum(log.read_text().count('"logits"') for log in (tmp_path / "many").glob("*.jsonl"))
    assert films / 2 < recorded < films

    for name in ("stall", "0", "1"):
        (tmp_path / name).unlink()
    flags = [f"--{name}={value}" for name, value in (options | {"output_dir": tmp_path / "many"}).items()]
    log = finished(
        torchrun(["--nproc_per_node=3"], ["-m", "monai_temporal.apps.cli", "predict", bundle, archive, *flags])
    )
    redone = [path.stat().st_size for path in tmp_path.glob("[012]")]
    assert len(redone) > 1 and sum(redone) == films - recorded
    assert log.count(UNLIKE) == 1
    assert {"attention.csv", "timeline.html"} < set(map(str, results(tmp_path / "one")))
    assert results(tmp_path / "many") == results(tmp_path / "one")
    assert not list((tmp_path / "many").rglob(".partial*"))


def test_the_lung_bundle_and_a_stored_bundle_are_shared_too(zone_history_bundle, archive, torchrun, tmp_path):
    few = pd.read_csv(archive).dropna().sort_values("patient_id").head(7)
    few.to_csv(archive.with_name("few.csv"), index=False)
    jobs = {"lungs": shipped_bundle("lung_segmentation"), "stored": zone_history_bundle}
    options = {"lungs": {"check_film": False}, "stored": {"batch_size": 2}}
    lines = ["from pathlib import Path", "from running import run_in_monai"]
    for name, bundle in jobs.items():
        given = options[name] | {"dataset_dir": str(archive.with_name("few.csv"))}
        run_in_monai(bundle, "inference.json", output_dir=tmp_path / name / "one", **given)
        given["output_dir"] = str(tmp_path / name / "many")
        lines.append(f"run_in_monai(Path({str(bundle)!r}), 'inference.json', **{given!r})")
    (tmp_path / "both.py").write_text("\n".join(lines))  # one start for both, since starting is most of the time
    shutil.copy(Path(__file__).parents[1] / "running.py", tmp_path)
    finished(torchrun(["--nproc_per_node=2"], [tmp_path / "both.py"]))
    assert predictions(tmp_path / "stored/one")["history_visits"].max() > 1
    for name in jobs:
        assert results(tmp_path / name / "many") == results(tmp_path / name / "one")


@pytest.mark.parametrize("size", [1, 5])
def test_groups_of_patients_give_the_files_of_one_table_and_only_a_group_is_held(
    size, chest_run, archive, tmp_path, monkeypatch, caplog
):
    model = mt.load(chest_run / "bundle")
    in_memory = model.predict(archive)
    model.predict(archive, output_dir=tmp_path / "whole", heatmaps=True)
    caplog.clear()
    held = []
    tabulate = FilmModel.tabulate
    monkeypatch.setattr(FilmModel, "tabulate", lambda *given: held.append(len(given[1])) or tabulate(*given))
    monkeypatch.setattr(shares, "FILMS_AT_A_TIME", size)
    table = model.predict(archive, output_dir=tmp_path / "groups", heatmaps=True)
    assert max(held) < size + 3
    assert caplog.text.count(UNLIKE) == 1
    pd.testing.assert_frame_equal(table.drop(columns="heatmap"), in_memory, atol=1e-5)
    found = results(tmp_path / "groups")
    expected = results(tmp_path / "whole")
    assert found.pop(Path("timeline.html")) and expected.pop(Path("timeline.html"))
    assert found == expected
    courses = [sorted(patients(tmp_path / name), key=lambda patient: patient["id"]) for name in ("groups", "whole")]
    assert courses[0] == courses[1]


def test_trends_reach_across_the_whole_table(archive, tmp_path, monkeypatch):
    rows = pd.read_csv(archive).dropna()
    rows = rows[rows["patient_id"].isin(rows["patient_id"].value_counts().index[:2])].sort_values("day")
    rows.to_csv(archive.with_name("two.csv"), index=False)
    model = mt.load("covid_severity_scoring", **{"preprocessing#film_check": False})
    expected = model.predict(archive.with_name("two.csv"))
    monkeypatch.setattr(shares, "FILMS_AT_A_TIME", 1)
    found = model.predict(archive.with_name("two.csv"), output_dir=tmp_path, timeline=False)
    assert found["extent_change"].count() == len(rows) - 2
    pd.testing.assert_frame_equal(found, expected)


def test_a_file_name_that_is_not_utf_8_gets_its_row(chest_run, archive, tmp_path):
    shutil.copyfile(archive.parent / "images/P41-0000_0.png", tmp_path / "\udcff.png")
    table = mt.load(chest_run / "bundle").predict(tmp_path, output_dir=tmp_path / "out", heatmaps=True)
    assert table["image"].tolist() == [str(tmp_path / "\udcff.png")] and table["p_1"].notna().all()


def test_only_an_id_without_dates_is_split(monkeypatch):
    monkeypatch.setattr(shares, "FILMS_AT_A_TIME", 2)
    rows = pd.DataFrame({"patient_id": [*"BABABAA"], "name": "film", "time": [0, None, 1, None, None, None, None]})
    assert [group.tolist() for group in shares.patient_groups(rows)] == [[1, 3], [5, 6], [0, 2, 4]]


def test_a_table_from_parts_has_the_bytes_of_one_written_whole(tmp_path):
    texts = ["=1+1", 'a "b", c', "two\r\nlines", "\udcff", "", " é "]
    frame = pd.DataFrame({"text": pd.Series(texts, dtype=object), "number": [0.1, None, -3, 1e-30, 2, 5]})
    write_table(frame, tmp_path / "whole.csv")
    table = SortedTable(tmp_path / "scratch")
    for places in ([5, 1, 2], [], [0, 4, 3]):
        table.add(frame.iloc[places], places)
    table.write(tmp_path / "parts.csv")
    table.close()
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_a_worker_left_over_from_another_command_fills_no_row(tmp_path):
    with journalled(tmp_path, "model", Ranks()) as journal:
        stray = Journal(tmp_path, "model", run="an earlier command", rank=1)
        stray.add("key", Entry("another film", {}), film=0)
        stray.flush()
        with pytest.raises(InputError, match=r"expected the results of 1 films in .* and found 0"):
            gather_shares(journal, 1, Ranks())


@pytest.mark.parametrize(("first_model", "message"), [("other", "another bundle"), ("model", "doesn't see")])
def test_a_process_with_another_job_or_folder_is_refused(first_model, message, tmp_path, monkeypatch):
    sent = iter(["run", Journal(tmp_path, first_model, "run").identity])
    monkeypatch.setattr(Ranks, "from_first", lambda *_: next(sent))
    with pytest.raises(InputError, match=message), journalled(tmp_path, "model", Ranks(1, 2)):
        pass


def test_a_process_with_another_batch_size_is_refused(monkeypatch):
    monkeypatch.setattr(Ranks, "from_first", lambda *_: 16)
    monkeypatch.setattr(inference, "sharing", lambda: nullcontext(Ranks(1, 2)))
    with pytest.raises(InputError, match="process 1 has another --batch_size"):
        inference.BatchPredictor(None, None, None, batch_size=32).run()


def test_a_process_of_the_users_own_torchrun_makes_and_holds_a_folder_by_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    with journalled(tmp_path / "out", "model", Ranks()), pytest.raises(InputError, match="another run is using"):
        journalled(tmp_path / "out", "model", Ranks()).__enter__()


def test_a_machines_processes_take_its_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_RANK", "3")
    found = [str(own_device(torch.device(name))) for name in ("cuda", "cuda:0", "cpu")]
    assert found == ["cuda:1", "cuda:0", "cpu"]
