"""The report, in Markdown."""

from kit.settings import QUICK, Settings
from kit.steps import Outcome

LOADERS = {
    "ipc": '`feedd.Loader`, `handoff="ipc"`',
    "upload": '`feedd.Loader`, `handoff="upload"`',
    "drop_in": "`feedd.torch.DataLoader`, `ImageFolder`, `pin_memory`",
    "dataset_with_feedd": "Hand-written `Dataset`, `feedd.torch.install()`",
    "dataset_with_pytorch": "Hand-written `Dataset`, PyTorch alone",
    "dali": "DALI",
    "synthetic": "Synthetic data",
}
ON_THE_DRIVER = ("check_gpu", "ipc", "upload")  # the steps that the simulator can serve
LOG_CHARACTERS = 30_000  # from the end of each

WARNINGS = {
    "real": "",
    "simulated": "**SIMULATED: this ran on feedd's CUDA simulator, not on a GPU.** Rows that say "
    "*simulated* show that the code runs, and nothing about speed. The others ran on the CPU.",
    "none": "**NO GPU: PyTorch saw none.** Batches stayed in host memory, unpinned, and the model "
    "ran on the CPU. These figures say nothing about a GPU.",
}


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return (
        "\n".join(f"| {' | '.join(line)} |" for line in cells) if rows else "Nothing was measured."
    )


def _labelled(title: str, name: str, settings: Settings) -> str:
    if settings.gpu == "simulated" and name in ON_THE_DRIVER:
        return f"{title} (simulated)"
    return f"{title} (on the CPU)" if settings.gpu != "real" and name in LOADERS else title


def _scaling(outcomes: list[Outcome], settings: Settings) -> str:
    counts, rows = sorted(settings.sizes.workers), []
    for outcome in outcomes:
        cells = {
            result["workers"]: f"{result['images_per_second']:,.0f} ({result['cores']:.1f})"
            for result in outcome.results
            if "training" not in result
        }
        if cells:
            title = _labelled(LOADERS[outcome.name], outcome.name, settings)
            rows.append([title, *(cells.get(count, "out of time") for count in counts)])
    return _table(["Workers", *map(str, counts)], rows)


def _training(outcomes: list[Outcome], settings: Settings) -> str:
    results = {o.name: result for o in outcomes for result in o.results if "training" in result}
    ideal, rows = results.get("synthetic"), []
    for name, result in results.items():
        rows.append(
            [
                _labelled(LOADERS[name], name, settings),
                str(result.get("workers", "")),
                f"{result['step_ms']:.1f}",
                f"{result['step_ms'] / ideal['step_ms']:.2f}" if ideal else "",
                f"{result['images_per_second']:,.0f}",
                f"{result['cores']:.1f}",
            ]
        )
    header = ["Fed by", "Workers", "Step, ms", "Against synthetic", "Images a second", "Cores"]
    return _table(header, rows)


def _step_row(outcome: Outcome, settings: Settings) -> list[str]:
    note = outcome.note
    if not note and outcome.name.startswith("test_"):
        note = ", ".join(f"{count} {kind}" for kind, count in outcome.results[0].items())
    status = "**FAILED**" if outcome.status == "failed" else outcome.status
    name = outcome.name
    name = name if outcome.status == "skipped" else _labelled(name, name, settings)
    return [name, status, f"{outcome.seconds:.0f}", note[:400]]


def render(outcomes: list[Outcome], settings: Settings, data: str, is_finished: bool) -> str:
    """The first outcome is the host's description, and `data` describes the images."""
    facts = [[name, str(value)] for result in outcomes[0].results for name, value in result.items()]
    measured, sizes = [outcome for outcome in outcomes if outcome.name in LOADERS], settings.sizes
    parts = [
        "# feedd's GPU kit",
        WARNINGS[settings.gpu],
        "**A quick run:** tiny images, batches and model, to try the script." * (sizes == QUICK),
        "" if is_finished else "**This run has not finished.**",
        _table(["Host", ""], facts),
        "## Steps",
        _table(["Step", "Outcome", "Seconds", "Note"], [_step_row(o, settings) for o in outcomes]),
        "## Images a second (and cores used)",
        f"The data is {data}. Each image gets a random resized crop to {sizes.side} pixels and a "
        f"flip, and becomes normalised float32, in batches of {sizes.batch_size}. Each figure is "
        f"from one run of at least {sizes.seconds} s. Cores count the trainer, its workers and the "
        "daemon. Workers are the daemon's threads, DataLoader's processes, or DALI's threads.",
        _scaling(measured, settings),
        "## ResNet-50",
        _training(measured, settings),
    ]
    for outcome in outcomes:
        if log := outcome.log.strip():
            parts.append(f"## Output of {_labelled(outcome.name, outcome.name, settings)}")
            parts.append(f"```\n{log[-LOG_CHARACTERS:]}\n```")
    return "\n\n".join(filter(None, parts)) + "\n"
