# SPDX-License-Identifier: BSD-3-Clause
"""What C headers declare, as libclang sees it: signatures, layouts, enumerations and macros."""

import re
import sys

from clang.cindex import CursorKind, Diagnostic, Index, TypeKind

PROBE = "value_of_"
# Room that a later release may use.
UNUSED_FIELDS = ("reserved", "padding")


def spelling(c_type):
    return re.sub(r"(\w+::)*\((unnamed|anonymous).*?\)", "{...}", c_type.spelling)


def fields(name, record, base=0):
    for field in record.get_fields():
        offset = base + field.get_field_offsetof() // 8
        inner = field.type.get_canonical()
        path = f"{name}.{field.spelling}" if field.spelling else name
        if inner.kind == TypeKind.RECORD and not inner.get_declaration().spelling:
            yield from fields(path, inner, offset)
        elif field.spelling not in UNUSED_FIELDS:
            yield f"{path} == {spelling(field.type)} at {offset}"


def layout(cursor):
    name = cursor.type.spelling
    first = next(cursor.type.get_fields(), None)
    may_grow = first is not None and first.spelling == "size"
    yield f"sizeof({name}) {'>=' if may_grow else '=='} {cursor.type.get_size()}"
    yield from fields(name, cursor.type)


def function(cursor):
    yield f"{cursor.spelling}() == {spelling(cursor.type)}"
    # An inline function is compiled into whoever calls it.
    for child in cursor.get_children():
        if child.kind == CursorKind.COMPOUND_STMT:
            words = [token.spelling for token in child.get_tokens() if token.kind.name != "COMMENT"]
            yield f"the body of {cursor.spelling}() == {' '.join(words)}"


def declared(cursor):
    if cursor.kind == CursorKind.FUNCTION_DECL:
        yield from function(cursor)
    elif cursor.kind == CursorKind.VAR_DECL:
        yield f"{cursor.spelling} == {spelling(cursor.type)}"
    elif cursor.kind == CursorKind.TYPEDEF_DECL:
        yield f"typedef {cursor.spelling} == {spelling(cursor.underlying_typedef_type)}"
    elif cursor.kind == CursorKind.ENUM_DECL:
        yield from (f"{item.spelling} == {item.enum_value}" for item in cursor.get_children())
    elif cursor.kind in (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL) and cursor.is_definition():
        yield from layout(cursor)


def facts(headers, flags):
    """Numeric macros are recorded by their value, and any others by their text."""
    source = "".join(f'#include "{header}"\n' for header in headers)
    text = "".join(header.read_text() for header in headers)
    text = re.sub(r"/\*.*?\*/|\\\n", "", text, flags=re.S)
    found = []
    for name, body in re.findall(r"^#define (\w+)\b(.*\S)", text, re.M):
        if body.startswith("(") or '"' in body:
            found.append(f"{name} == {' '.join(body.split())}")
        else:
            source += f"enum {{ {PROBE}{name} = {body} }};\n"

    unit = Index.create().parse("probe.c", ["-std=gnu11", *flags], [("probe.c", source)])
    for problem in unit.diagnostics:
        if problem.severity >= Diagnostic.Error:
            sys.exit(f"{problem}\nThe headers do not compile: mend them first.")
    own = {"probe.c", *map(str, headers)}
    for cursor in unit.cursor.get_children():
        if cursor.location.file and cursor.location.file.name in own:
            found += (fact.removeprefix(PROBE) for fact in declared(cursor))
    return found
