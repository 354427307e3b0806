"""Only the tasks and the kinds of input know which one they are. Other code asks them, or looks one up in a table."""

import ast
import re
from pathlib import Path

import pytest

import shadowgraph
from shadowgraph.inputs import KINDS
from shadowgraph.tasks import TASKS

PACKAGE = Path(shadowgraph.__file__).parent
OWNED = [*TASKS.values(), *KINDS.values(), *(type(task.labels) for task in TASKS.values())]
CLASSES = {cls.__name__ for each in OWNED for cls in (each, *each.__subclasses__())}
NAMES = {*TASKS, *KINDS}
OUTPUT_KINDS = {"tokens", "quantities"}


def names_one(node, names=NAMES):
    """As text, by its class, or by its class's `name` or `kind`."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return any(names_one(each, names) for each in node.elts)
    if isinstance(node, ast.BinOp):
        return names_one(node.left, names) or names_one(node.right, names)
    if isinstance(node, ast.Attribute):
        return node.attr in CLASSES or (node.attr in ("name", "kind", "task") and names_one(node.value, names))
    return getattr(node, "id", None) in CLASSES or (isinstance(node, ast.Constant) and node.value in names)


def is_a_branch(node):
    match node:
        case ast.Compare(left=ast.Constant(), ops=[ast.In() | ast.NotIn()], comparators=[within]):
            return bool(re.search(r"task|kind", ast.unparse(within))) and names_one(node.left)  # Else it is a key.
        case ast.Compare(left=left, comparators=others):
            names = NAMES | OUTPUT_KINDS if getattr(left, "attr", None) == "kind" else NAMES
            return any(names_one(each, names) for each in (left, *others))
        case ast.Call(func=ast.Name(id="isinstance" | "issubclass"), args=[_, classes]):
            return names_one(classes)
        case ast.MatchValue(value=value) | ast.MatchClass(cls=value):
            return names_one(value)
        case ast.Attribute(attr="language"):
            return True
    return False


def branches(text):
    return [f"{node.lineno}: {ast.unparse(node)}" for node in ast.walk(ast.parse(text)) if is_a_branch(node)]


@pytest.mark.parametrize(
    "code",
    [
        "task == 'regression'",
        "inputs.kind not in ('images', 'texts')",
        "reference.kind == Images.kind",
        "model.kind != 'tokens'",
        "isinstance(inputs, Numbers | Frame)",
        "type(task) is Losses",
        "match inputs:\n case Texts(): pass",
        "notes = run.language and run.language.left_out",
    ],
)
def test_each_way_of_asking_is_seen(code):
    assert branches(code)


def test_no_other_module_asks_which_task_or_kind_of_input_it_has():
    others = [path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in ("tasks", "inputs")]
    found = [f"{path.relative_to(PACKAGE)}:{each}" for path in others for each in branches(path.read_text())]
    found += [path.name for path in PACKAGE.rglob("*.html") if re.search(r"\.(language|task)\b", path.read_text())]
    assert len(others) > 100
    assert not found, "\n".join(found)
