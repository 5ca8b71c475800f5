"""Finds imports of a package's own modules that its wheel lacks: MODULE PACKAGE FOLDER.

An import that is sure to fail is the error. One that may never run is a warning, on stdout.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

MODULE, PACKAGE, FOLDER = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
FIX = (
    "import the kernels from `._kernels`, in place of an old extension. "
    "A file that git ignores is left out of the wheel"
)

Import = ast.Import | ast.ImportFrom


def file_of(parts: list[str]) -> Path | None:
    """The source, extension or folder that a name in the package stands for."""
    place = PACKAGE.joinpath(*parts)
    ends = ".py", ".so", ".abi3.so", ".pyd"
    files = place / "__init__.py", *(Path(f"{place}{end}") for end in ends), place
    return next((file for file in files if file.exists()), None)


def shown(file: Path, line: int | None) -> str:
    return f"{FOLDER / file.relative_to(PACKAGE)}, line {line}"


def parse(file: Path) -> ast.Module | None:
    try:
        return ast.parse(file.read_bytes()) if file.suffix == ".py" else None
    except SyntaxError as error:
        # It may be for a later Python than this one.
        print(f"warning: {shown(file, error.lineno)}: {error.msg}")
        return None


def imports(node: ast.AST, is_sure: bool) -> Iterator[tuple[Import, bool]]:
    """Each import, and whether its failure is sure to fail the import of the module."""
    if isinstance(node, Import):
        yield node, is_sure
    elif isinstance(node, ast.Try):
        raises = all(isinstance(one.body[-1], ast.Raise) for one in node.handlers)
        for child in ast.iter_child_nodes(node):
            yield from imports(child, is_sure and raises and child not in node.handlers)
    elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test)):
        is_sure &= isinstance(node, ast.Module | ast.With | ast.ClassDef)
        for child in ast.iter_child_nodes(node):
            yield from imports(child, is_sure)


def may_define(file: Path, name: str, asking: Import) -> bool:
    """Whether that module may have the name, apart from the import that asks for it."""
    tree = TREES.get(file)
    if tree is None:
        return not file.is_dir()
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            source = next(targets(file, node), None)
            if source != ["_kernels"] or may_define(
                PACKAGE / "_kernels.py", name, node
            ):
                return True
        elif isinstance(node, Import) and node is not asking:
            names |= {(one.asname or one.name).split(".")[0] for one in node.names}
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store) or node.id in ("globals", "setattr"):
                names.add(node.id)
    return name.startswith("__") or bool(
        names & {name, "__getattr__", "globals", "setattr"}
    )


def targets(file: Path, node: Import) -> Iterator[list[str]]:
    """The modules of the package that a statement names."""
    if isinstance(node, ast.ImportFrom):
        above = [MODULE, *file.relative_to(PACKAGE).parts][: -node.level or 0]
        names = [[*above, *(node.module.split(".") if node.module else [])]]
    else:
        names = [one.name.split(".") for one in node.names]
    return (parts[1:] for parts in names if parts[:1] == [MODULE])


def check(file: Path, is_imported: bool, seen: set[Path]) -> None:
    """`is_imported` says that the package cannot be imported without this file."""
    if file in seen or (tree := TREES.get(file)) is None:
        return
    seen.add(file)
    for node, is_sure in imports(tree, is_imported):
        for parts in targets(file, node):
            wanted = [parts[:count] for count in range(1, len(parts) + 1)]
            if isinstance(node, ast.ImportFrom) and (source := file_of(parts)):
                for name in (one.name for one in node.names if one.name != "*"):
                    if file_of([*parts, name]) or not may_define(source, name, node):
                        wanted.append([*parts, name])
            for one in wanted:
                if found := file_of(one):
                    if is_sure:
                        check(found, True, seen)
                    continue
                lack = f"the wheel has no `{'.'.join([MODULE, *one])}`"
                if is_sure:
                    place = shown(file, node.lineno)
                    sys.exit(
                        f"{place}: {lack}, so it could not be imported\n  fix: {FIX}"
                    )
                print(f"warning: {shown(file, node.lineno)}: {lack}")
                break


FILES = sorted(PACKAGE.rglob("*"))
for path in FILES:
    if path.suffix in (".so", ".pyd") and ".cp" in path.name:
        sys.exit(
            f"{FOLDER / path.relative_to(PACKAGE)} is an extension for one Python alone, "
            f"and the wheel is for all\n  fix: delete it, and {FIX}"
        )
TREES = {
    path: parse(path)
    for path in FILES
    if path.is_file() and "_tch_xpu" not in path.parts
}
checked: set[Path] = set()
check(PACKAGE / "__init__.py", True, checked)
for path in TREES:
    check(path, False, checked)
