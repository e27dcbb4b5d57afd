"""Leading a module's imports of momha to a standalone export's copy of it."""

import ast


def renamed(source: str, package: str) -> str:
    """The source with its imports of momha led to `package`. Strings, comments and line numbers stay as they are."""
    if "momha" not in source:
        return source
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    text = source.encode()  # The parser counts bytes.
    starts = [0]
    for line in text.splitlines(keepends=True):
        starts.append(starts[-1] + len(line))
    for node in sorted(imports, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        if node.end_lineno and node.end_col_offset and (led := _led(node, package)):
            start, end = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
            same_lines = " \\\n" * (node.end_lineno - node.lineno)
            text = text[:start] + ast.unparse(led).replace("import ", f"import {same_lines}", 1).encode() + text[end:]
    return text.decode()


def _led(node: ast.Import | ast.ImportFrom, package: str) -> ast.stmt | None:
    """The import as it has to be, or None if it is not of momha."""
    if isinstance(node, ast.ImportFrom):
        module = None if node.level else _in_package(node.module or "", package)
        return ast.ImportFrom(module, node.names, 0) if module else None
    names = []
    for alias in node.names:
        module = _in_package(alias.name, package)
        names.append(ast.alias(module or alias.name, alias.asname))
        if module and not alias.asname:
            names.append(ast.alias(package, "momha"))
    return ast.Import(names) if any(_in_package(alias.name, package) for alias in node.names) else None


def _in_package(module: str, package: str) -> str | None:
    top, dot, rest = module.partition(".")
    return f"{package}{dot}{rest}" if top == "momha" else None
