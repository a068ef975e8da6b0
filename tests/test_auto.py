"""The Auto classes of `transformers` after a plain `import lprm`. Each order of imports needs a process of its own."""

import sys
from pathlib import Path

import pytest

from tests.helpers import succeed

MODEL = Path(__file__).parent / "fixtures" / "v1" / "model"
LPRM_FIRST = """
import sys, lprm
assert not {"torch", "transformers", "numpy"} & sys.modules.keys()
from transformers import AutoConfig, AutoModel, AutoProcessor
model = AutoModel.from_pretrained(sys.argv[1])
processor, config = AutoProcessor.from_pretrained(sys.argv[1]), AutoConfig.from_pretrained(sys.argv[1])
"""
TRANSFORMERS_FIRST = """
from transformers import AutoConfig, AutoModel, AutoProcessor
import sys, lprm
processor, config = AutoProcessor.from_pretrained(sys.argv[1]), AutoConfig.for_model("niaque")
model = AutoModel.from_config(config)
"""
CHECK = """
assert (type(model), type(config), type(processor)) == (lprm.NiaqueModel, lprm.NiaqueConfig, lprm.NiaqueProcessor)
print(len(processor.tables), len(model.members))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "printed"), [(LPRM_FIRST, "1 2"), (TRANSFORMERS_FIRST, "1 1")], ids=["lprm", "transformers"]
)
def test_whichever_is_imported_first(program, printed):
    assert succeed([sys.executable, "-c", program + CHECK, MODEL]).strip() == printed


@pytest.mark.slow
def test_auto_processor_from_the_hub(hub):
    from transformers import AutoProcessor

    from lprm import NiaqueProcessor, NiaqueRegressor
    from tests.hub_server import READ_TOKEN, WRITE_TOKEN

    NiaqueRegressor.from_pretrained(MODEL).push_to_hub("me/auto", private=True, token=WRITE_TOKEN, revision="v1")
    processor = AutoProcessor.from_pretrained("me/auto", revision="v1", token=READ_TOKEN, trust_remote_code=False)
    assert processor.tables == NiaqueProcessor.from_pretrained(MODEL).tables
