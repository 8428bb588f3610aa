"""A log that Inspect itself writes, offline, and Inspect's own way to load it."""

import shutil
import tempfile
from importlib.util import find_spec

PEER = """
import sys
from inspect_ai.analysis import samples_df
assert len(samples_df(sys.argv[1], full=True)) == int(sys.argv[2])
"""


def is_available():
    return all(map(find_spec, ("inspect_ai", "pandas", "pyarrow")))


def write(path, count):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes, match

    def answer(messages, *_):
        number = int(messages[-1].text.split()[2])
        output = ModelOutput.from_content("model", f"The answer is {number + 7 + number % 5 // 4}")
        # Without a usage, the mock would download a tokenizer to count it.
        output.usage = ModelUsage(input_tokens=12, output_tokens=6, total_tokens=18)
        return output

    samples = [Sample(f"What is {n} plus 7?", target=str(n + 7)) for n in range(count)]
    task = inspect_ai.Task(samples, scorer=[match(numeric=True), includes()], name="sums")
    model = get_model("mockllm/model", custom_outputs=answer)
    with tempfile.TemporaryDirectory() as folder:
        [log] = inspect_ai.eval(task, model, log_dir=folder, display="none", log_realtime=False)
        if log.status != "success":
            raise SystemExit(f"Inspect could not write the log: {log.error}")
        shutil.move(log.location, path)
