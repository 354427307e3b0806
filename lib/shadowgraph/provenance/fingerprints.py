"""Digests of Python code, which ignore its comments, its layout and where our own modules live."""

import ast
import hashlib

from shadowgraph.storage.migration import MODULES_IN_FINGERPRINTS

# What our recipes import from us that has no part in what a model learns, but for the defaults of `Recipe`, which
# ENGINE_VERSION answers for.
PLUMBING = ("InputError", "download", "Recipe")


def digest_of_code(text: str) -> str:
    return _digest(ast.parse(text))


def digest_of_our_code(text: str) -> str:
    """Stays the same when a module that `text` imports from this package moves."""
    tree = ast.parse(text)
    ours = [node for node in tree.body if isinstance(node, ast.ImportFrom) and is_ours(node.module or "")]
    if ours:
        names = [name for node in ours for name in node.names]
        imports = sorted((MODULES_IN_FINGERPRINTS.get(name.name, ""), ast.unparse(name)) for name in names)
        first, tree.body = tree.body.index(ours[0]), [node for node in tree.body if node not in ours]
        tree.body[first:first] = [
            ast.ImportFrom(module or "shadowgraph", [ast.alias(name)], 0) for module, name in imports
        ]
    return _digest(tree)


def built_in_fingerprint(name: str, text: str) -> dict[str, str]:
    """By the recipe's name and code alone. The paths are labels in stored keys, not places."""
    stem = name.replace("-", "_")
    return {"entry": f"shadowgraph.recipes.{stem}:recipe", f"shadowgraph/recipes/{stem}.py": digest_of_our_code(text)}


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "shadowgraph"


def _digest(tree: ast.Module) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant(None)  # A docstring.
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()
