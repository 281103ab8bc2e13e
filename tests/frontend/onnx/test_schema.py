"""frontend/onnx/onnx.proto says nothing that ONNX's own schema does not."""

import shutil
import subprocess

import onnx
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from harness import ROOT


def messages(parent, prefix=""):
    for message in parent:
        yield prefix + message.name, message
        yield from messages(message.nested_type, f"{prefix}{message.name}.")


def wire_form(message, field):
    kind = Field.TYPE_INT32 if field.type == Field.TYPE_ENUM else field.type
    if (message, field.name) == ("AttributeProto", "g"):
        kind = Field.TYPE_BYTES
    target = field.type_name.split("onnx.", 1)[1] if kind == Field.TYPE_MESSAGE else ""
    return field.number, field.label, kind, target, field.options.packed


def test_fields_match_the_onnx_package(tmp_path):
    protoc = shutil.which("protoc-c") or "protoc"
    folder = ROOT / "frontend/onnx"
    subprocess.run([protoc, "-I", folder, "-o", tmp_path / "set", "onnx.proto"], check=True)
    (file,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    official = FileDescriptorProto.FromString(onnx.ModelProto.DESCRIPTOR.file.serialized_pb)
    ours, theirs = (
        {
            (name, field.name): wire_form(name, field)
            for name, message in messages(schema.message_type)
            for field in message.field
        }
        for schema in (file, official)
    )
    assert ours
    assert ours == {key: theirs.get(key) for key in ours}


def test_the_newest_opset_is_supported():
    header = (ROOT / "frontend/onnx/importer.h").read_text()
    assert f"OG_ONNX_NEWEST_OPSET = {onnx.defs.onnx_opset_version()}," in header
