"""Columns that are copied beside the results. Their types may differ from block to block, and from file to file."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from dkmeans.data.block import Block
from dkmeans.data.schema import Names


def without_views(table: pa.Table) -> pa.Table:
    """polars holds text as views, which Arrow can neither sort nor hand to pandas within a list."""
    if "_view" not in "".join(map(str, table.schema.types)):
        return table
    return table.cast(pa.schema(map(_plain_field, table.schema)))


def _plain_field(field: pa.Field) -> pa.Field:
    return field.with_type(_plain(field.type))


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _plain(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct(map(_plain_field, kind))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain_field(kind.value_field), kind.list_size)
    if pa.types.is_large_list(kind):
        return pa.large_list(_plain_field(kind.value_field))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """For the same columns in each, types that hold them all. Where there is no such type, text."""

    def common(*fields: pa.Field) -> pa.Field:
        try:
            return pa.unify_schemas([pa.schema([each]) for each in fields], promote_options="permissive")[0]
        except pa.ArrowException:
            return pa.field(fields[0].name, pa.large_string())

    if all(each == schemas[0] for each in schemas):
        return schemas[0]
    return pa.schema(map(common, *schemas, strict=True))


def end_to_end(tables: Sequence[pa.Table]) -> pa.Table:
    schema = common_schema([table.schema for table in tables])
    return pa.concat_tables(table.cast(schema) for table in tables)


def with_nulls(keep: Names, block: Block) -> Block:
    """`block` with all the columns `keep`, of which its own file lacks some."""
    own = {} if block.columns is None else dict(zip(block.columns.column_names, block.columns.columns, strict=True))
    return replace(block, columns=pa.table({name: own.get(name, pa.nulls(block.region.size)) for name in keep}))
