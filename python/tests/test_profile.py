"""`tch-xpu profile`, on kernels whose counts are worked out here."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import run

SOURCE = Path(__file__).parent / "emulate/profiled.cpp"


def profile(folder, *command, options=(), **settings):
    outputs = ["--json", folder / "a.json", "--html", folder / "a.html"]
    command = ["tch-xpu", "profile", *options, *outputs, "--", *command]
    done = run(*command, cwd=folder, **settings)
    return done, json.loads((folder / "a.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("profiled é")
    shutil.copy(SOURCE, made)
    profile(made, "icpx", "-fsycl", SOURCE.name)
    return made


@pytest.fixture(scope="module")
def report(folder):
    return profile(folder, "./a.out")[1]


def kernel(report, name):
    (found,) = (it for it in report["kernels"] if it["name"].endswith(name))
    return found


def line(kernel, mark):
    texts = SOURCE.read_text().split("\n")
    (found,) = (
        it
        for it in kernel["counted"]["lines"]
        if texts[it["source"][0]["line"] - 1].endswith(f"// {mark}")
    )
    return found


def figures(traffic):
    return [traffic[key] for key in ("accesses", "bytes", "distinct_bytes", "lines")]


def test_the_lanes_of_a_sub_group_make_one_access(folder, report):
    it, threads = kernel(report, "Strided"), -(-1000 // 16)
    assert (it["counted"]["launches"], it["counted"]["threads"]) == (3, 3 * threads)
    assert figures(line(it, "strided")["read"]) == [3 * threads, 12000, 12000, 3000]
    assert figures(line(it, "side by side")["write"])[3] == 3 * threads
    (advice,) = it["advice"]
    assert "touches 15.9 cache lines" in advice
    # All lanes read one element.
    it = kernel(profile(folder, "./a.out", "0")[1], "Strided")
    assert figures(line(it, "strided")["read"]) == [189, 189 * 4, 3 * 4, 189]


def test_banks_and_barriers(report):
    it, threads = kernel(report, "Transpose"), 80 * 16 // 16
    assert (it["global"], it["local"]) == ([80, 16], [16, 16])
    assert line(it, "by rows")["slm_write"]["lines"] == threads
    assert line(it, "by columns")["slm_read"]["lines"] == 16 * threads
    assert line(it, "all meet")["barriers"] == threads
    assert it["counted"]["slm_bytes"] == 1024
    (advice,) = it["advice"]
    assert "16.0 turns of the banks where 1.0 would do (modelled)" in advice


def test_messages_products_and_idle_threads(report):
    it = kernel(report, "Product")
    assert (it["counted"]["threads"], it["counted"]["idle_threads"]) == (64, 56)
    assert figures(line(it, "a tile")["read"]) == [8, 8 * 256, 256, 8 * 8]
    assert figures(line(it, "<gathered>")["read"]) == [8, 8 * 512, 512, 8 * 8]
    # The gather covers the tile's first two rows.
    assert it["counted"]["read"]["distinct_bytes"] == 256 + 512 - 2 * 32
    assert line(it, "multiplied")["multiply_adds"] == 8 * (8 * 16 * 16)
    assert it["machine_code"]["code"]["dpas"] == 1
    slots = 20 * 8 * 8
    assert it["modelled"]["slots"] == slots
    assert it["modelled"]["share_with_work"] == pytest.approx(8 / slots)
    assert "88% of its threads have no work" in it["advice"][0]


@pytest.mark.parametrize("blocks", [1, 8])
def test_an_unrolled_line_is_one_line_and_its_loads_are_in_flight(report, blocks):
    it = kernel(report, f"Stream<{blocks}>")
    assert figures(line(it, "streamed")["read"]) == [1024, 4 << 16, 1 << 16, 4096]
    (loop,) = it["machine_code"]["code"]["loops"]
    assert loop["bytes_in_flight"] == 256 * blocks
    advice = " ".join(it["advice"])
    assert "read 4.0 times" in advice and ("in flight" in advice) == (blocks == 1)


def test_the_table_ends_with_advice_and_the_page_has_the_source(folder):
    done, report = profile(folder, "./a.out")
    assert (report["version"], report["launches"], report["notes"]) == (1, 7, [])
    assert done.stdout == "" and "15.9 cache lines" in done.stderr.split("Advice")[0]
    assert done.stderr.endswith(report["kernels"][-1]["advice"][-1] + "\n")
    page = (folder / "a.html").read_text()
    assert "// &lt;gathered&gt;" in page and "<gathered>" not in page
    assert page.count("<circle") == 2 and page.count("no dpas<") == 4


def test_a_sample_is_marked_and_a_fault_fails_the_command(folder):
    sample = {"TCH_XPU_CHECK_OPTIONS": "sample=1"}
    done, report = profile(folder, "./a.out", env=sample)
    counted = kernel(report, "Transpose")["counted"]
    assert counted["sampled"] == 1 and counted["threads"] in (2 * 16, 3 * 16)
    assert "only a sample is counted" in done.stderr
    _, report = profile(folder, "sh", "-c", "./a.out 17; exit 0", status=1)
    assert [it["kind"] for it in report["faults"]] == ["read-outside"]


def test_machine_code_for_another_gpu_is_not_shown(folder):
    _, report = profile(folder, "./a.out", options=["--as=ptl-h"])
    assert kernel(report, "Product")["machine_code"] is None
    assert kernel(report, "Product")["modelled"]["slots"] == 12 * 8 * 8
    assert "for ptl-h" in report["notes"][0]


def test_a_library_with_signatures_in_two_processes(tmp_path):
    script = (
        "import sys, tch_xpu, torch\n"
        "module = tch_xpu.load(sys.argv[1], targets='bmg')\n"
        "assert module.shift(torch.zeros(4096)).sum() == 4096\n"
    )
    source = Path(__file__).parent / "kernels/edited.cpp"
    twice = "sh", "-c", '"$@" && "$@"', "sh", sys.executable, "-c", script, source
    (it,) = profile(tmp_path, *twice)[1]["kernels"]
    assert it["counted"]["launches"] == 2
    assert figures(it["counted"]["read"]) == [2 * 256, 2 << 14, 2 << 14, 2 * 256]
    assert it["machine_code"]["target"] == "bmg"


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["--as=bmg,bmg", "true"], 2, "wanted one of bmg, ptl-h"),
        (["--html=/dev/null/page", "true"], 1, "/dev/null"),
        (["tch-xpu", "profile", "true"], 1, "already runs under"),
        (["sh", "-c", "exit 7"], 7, "Advice: none."),
    ],
)
def test_bad_input_is_named(arguments, status, words):
    assert words in run("tch-xpu", "profile", *arguments, status=status).stderr
