"""Protocol buffer classes from a small table, so that nothing has to be compiled."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Schema = Mapping[str, Mapping[str, tuple[int, str]]]
"""By message and field: the field's number and its type. A `*` before the type marks a repeated field."""


def message_class(root: str, schema: Schema) -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", package="schema", syntax="proto2")
    for name, fields in schema.items():
        described = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = described.field.add(name=field_name, number=number)
            field.label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            if kind == "*int64":
                field.options.packed = True
            kind = kind.removeprefix("*")
            if kind in schema:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".schema.{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"schema.{root}"))
