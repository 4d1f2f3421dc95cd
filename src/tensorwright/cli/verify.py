import re
from pathlib import Path
from typing import Any

import click

from tensorwright.cli.common import PATH, deliver, force_option, json_option

_RUNTIME = click.Choice(["onnxruntime", "openvino", "reference"])


def _shapes(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in texts:
        found = re.fullmatch(r"(.+)=[\[(]?(\d+(?:\s*[,x]\s*\d+)*)[\])]?", text)
        if not found:
            raise click.BadParameter(f"{text!r} is not like image=1,3,224,224")
        shapes[found[1]] = tuple(map(int, re.findall(r"\d+", found[2])))
    return shapes


@click.command("verify", short_help="Find the node that computes wrongly.")
@click.argument("reference", type=PATH)
@click.argument("candidate", type=PATH, required=False)
@click.option("--inputs", type=PATH, metavar="NPZ", help="Inputs by name, or as input_0, ... Default: random.")
@click.option("--expect", type=PATH, metavar="NPZ", help="Recorded outputs by name, or as output_0, ...")
@click.option("--reference", "reference_runtime", type=_RUNTIME, help="The reference's runtime.")
@click.option("--candidate", "candidate_runtime", type=_RUNTIME, help="The candidate's runtime.")
@click.option("--reference-python", type=PATH, metavar="EXE", help="A Python that has the reference's runtime.")
@click.option("--candidate-python", type=PATH, metavar="EXE", help="A Python that has the candidate's runtime.")
@click.option(
    "--precision", type=click.Choice(["default", "f32"]), default="default", help="f32 overrules the runtime."
)
@click.option("--shape", "shapes", multiple=True, callback=_shapes, metavar="NAME=1,3,..", help="Of a random input.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Of the random inputs.")
@click.option("--repro", type=PATH, metavar="DIR", help="Save each failing piece and its inputs here.")
@force_option
@json_option
def command(reference: Path, candidate: Path | None, as_json: bool, **options: Any) -> int:
    """Run an ONNX model on onnxruntime and OpenVINO, or two models on their own runtimes, and compare the outputs.

    If they differ by more than rounding explains, name the node at fault and the cause. The runtime "reference" is
    onnx's own evaluator.
    """
    from tensorwright.verification import verify

    return deliver(lambda: verify(reference, candidate, **options), as_json)
