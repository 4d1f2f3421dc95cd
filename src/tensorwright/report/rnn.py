"""The report of `rnn`."""

from dataclasses import asdict
from typing import Any

from tensorwright.core.rnn import RNN
from tensorwright.core.rnn_search import MOST_HIDDEN, MOST_LAYERS
from tensorwright.porting.buffer import Fits, Layout, NewBuffer
from tensorwright.report import words
from tensorwright.report.page import Page

_LIKELIEST = 15
_GATES = {"lstm": "input, forget, cell, output", "gru": "reset, update, new"}


def page(result: Layout | Fits) -> Page:
    if isinstance(result, Fits):
        return _fits(result)
    return _written(result.rnn, result.written) if result.written else _layout(result.rnn)


def data(result: Layout | Fits) -> dict[str, Any]:
    if isinstance(result, Fits):
        return {"size": result.length, "candidates": result.candidates}
    rnn, new = result.rnn, result.written
    facts = {"size": rnn.size, **asdict(rnn), "blocks": [block._asdict() for block in rnn.blocks]}
    return facts | ({"written": new, "tensorflow": _get_variable(rnn, new)} if new else {})


def _layout(rnn: RNN) -> Page:
    page = Page()
    page.say(f"The buffer of a {rnn} holds {rnn.size} values.", "strong")
    page.gap()
    rows = [[block.name, str(block.offset), words.shape(block.shape), str(block.size)] for block in rnn.blocks]
    page.table(["block", "offset", "shape", "values"], rows, "<><>")
    page.gap()
    page.say("Matrices are row-major, and all of them come before the first bias.")
    if rnn.cell in _GATES:
        page.say(f"Each gate takes {words.count(rnn.hidden_size, 'row')} of a block, in the order {_GATES[rnn.cell]}.")
    return page


def _written(rnn: RNN, new: NewBuffer) -> Page:
    page = Page()
    page.say(f"Wrote {new.path}: {rnn.size} float32 values for a {rnn}.", "strong")
    recurrent = f", recurrent ones by {new.recurrent_init}" if new.recurrent_init else ""
    biases = f"The forget gates' bias is {new.forget_bias:g}; the others" if new.forget_bias else "The biases"
    page.say(f"Each gate's matrices are drawn by {new.init}{recurrent}, with seed {new.seed}. {biases} are 0.")
    page.gap()
    page.say("In TensorFlow 1, with numpy imported as np:")
    page.code(_get_variable(rnn, new))
    return page


def _get_variable(rnn: RNN, new: NewBuffer) -> str:
    # !a keeps the path a string, whatever it holds and however the line is pasted.
    initializer = f"tf.constant_initializer(np.load({str(new.path)!a}))"
    return f"params = tf.get_variable('params', shape=[{rnn.size}], initializer={initializer})"


def _fits(result: Fits) -> Page:
    page, found = Page(), result.candidates
    buffer = f"a buffer of {result.length} values{' and the options given' if result.given else ''}"
    if len(found) == 1:
        page.say(f"Only a {found[0]} fits {buffer}.", "strong")
    elif not found:
        page.say(f"No stack fits {buffer}.", "bad")
    else:
        shown = found if result.everything else found[:_LIKELIEST]
        page.say(f"{len(found):,} stacks fit {buffer}; roundest sizes first.", "strong")
        page.gap()
        rows = [
            [r.cell, *map(str, (r.input_size, r.hidden_size, r.layers)), "yes" if r.bidirectional else "no"]
            for r in shown
        ]
        page.table(["cell", "input size", "hidden size", "layers", "bidirectional"], rows, "<>>><")
        page.gap()
        more = f"--all lists the other {len(found) - len(shown):,}. " if len(shown) < len(found) else ""
        page.say(f"{more}Each RNN option that you add narrows the list.")
    bounds = {"layers": f"{MOST_LAYERS} layers", "hidden_size": f"a hidden size of {MOST_HIDDEN}"}
    if searched := [bound for field, bound in bounds.items() if field not in result.given]:
        page.say(f"The search went up to {' and '.join(searched)}.", "dim")
    return page
