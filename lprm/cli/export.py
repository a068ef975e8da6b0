"""`lprm export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lprm import extras, storage
from lprm.cli import console, options
from lprm.errors import LprmError


def export(
    model: options.Model,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    quantiles: options.Quantiles = "0.05,0.5,0.95",
    table: Annotated[str | None, Option(help="Which of the model's tables, if it has several.")] = None,
    revision: options.Revision = None,
    token: options.Token = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write an ONNX file that answers with onnxruntime alone."""
    if out.suffix.lower() != ".onnx":
        raise LprmError(f"lprm export writes ONNX, so {out} would not be what its name says. End it in .onnx.")
    storage.check_file(out, overwrite)
    extras.check("onnx", "export")
    levels = options.levels(quantiles)

    from lprm.answers.predictor import Predictor
    from lprm.export import export as write
    from lprm.export.assembly import input_names
    from lprm.export.cells import meaning_of, takes_text
    from lprm.hub.folders import Bundle

    bundle = Bundle.load(model, revision=revision, token=token)
    predictor = Predictor(bundle.model, bundle.processor, table)
    write(predictor, out, levels, overwrite)
    rows = [
        [name, "string" if takes_text(column) else "double", meaning_of(column)]
        for name, column in zip(input_names(predictor.table), predictor.table.columns, strict=True)
    ]
    console.say(console.table(["input", "type", ""], rows, left=3))
    console.say(f'Wrote {out}, with the outputs "mean" and "quantiles" ({", ".join(map(str, levels))})')
