"""The public Python names with their members and signatures, and the gRPC service's messages."""

import dataclasses
import enum
import inspect
import pkgutil
from importlib.metadata import entry_points

from google.protobuf import descriptor_pb2

from wattif_extender.proto import extender_pb2, extender_pb2_grpc

MODULES = ("wattif", "wattif.admission", "wattif_sim")
OTHER_NAMES = ("wattif_sim.inputs.WorkloadOptions",)

DOCUMENTED_MEMBERS = {
    "wattif.FilterPlugin": "__init__ reads Args filter filters refusals",
    "wattif.ScorePlugin": "__init__ reads Args score scores normalize",
    "wattif.Pod": "name namespace labels annotations priority queue group requests",
    "wattif.Node": "name labels annotations allocatable taints unschedulable",
    "wattif.Nodes": "names pods allocatable requested label label_number column __len__ __iter__",
    "wattif.admission.OrderPlugin": "__init__ Args rank_queue rank",
    "wattif.admission.CheckPlugin": "__init__ Args check",
    "wattif.admission.Moment": "now timestamp nodes",
}
"""These classes also have members for wattif's own use. Of any other class, all members are public."""

MADE_BY_USERS = {"wattif.Refusal", "wattif.admission.Wait", "wattif_sim.Simulation", *OTHER_NAMES}


def public_names(_root, _inputs):
    exported = [f"{module}.{name}" for module in MODULES for name in pkgutil.resolve_name(module).__all__]
    for name in (*exported, *OTHER_NAMES):
        yield name
        if inspect.isclass(value := pkgutil.resolve_name(name)):
            yield from _class(name, value)
    for entry in entry_points(group="wattif.plugins"):
        yield f"the entry point {entry.name} loads {entry.value}, the class {entry.load().__name__}"


def _class(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
    elif issubclass(kind, BaseException):
        yield from (f"{name} is caught as {base.__name__}" for base in kind.__mro__[1:-2])
    else:
        if name in MADE_BY_USERS:
            yield from _signature(name, kind)
        present = {*dir(kind), *(field.name for field in _dataclass_fields(kind))}
        public = [member for member in present if not member.startswith("_")]
        for member in present.intersection(DOCUMENTED_MEMBERS.get(name, " ".join(public)).split()):
            yield f"{name}.{member}"
            if inspect.isfunction(method := getattr(kind, member, None)):
                yield from _signature(f"{name}.{member}", method)


def _dataclass_fields(kind):
    return dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()


def _signature(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each.name for each in named if each.default is each.empty]
    yield f"{name}() requires {', '.join(required) or 'nothing'}"
    for position, each in enumerate(parameters, 1):
        if each not in named:
            yield f"{name}() takes {each.kind.description} arguments"
            continue
        default = "" if each.default is each.empty else f", by default {each.default!r}"
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"{name}() takes {each.name} by keyword{default}"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{name}() takes {each.name} in position {position}"


def proto_fields(_root, _inputs):
    proto = descriptor_pb2.FileDescriptorProto.FromString(extender_pb2.DESCRIPTOR.serialized_pb)
    yield from _messages(proto.package, proto.message_type, proto.enum_type)
    for service in proto.service:
        for name in (
            f"{service.name}Stub",
            f"{service.name}Servicer",
            f"add_{service.name}Servicer_to_server",
        ):
            if hasattr(extender_pb2_grpc, name):
                yield f"extender_pb2_grpc.{name}"
        for method in service.method:
            takes = f"{'stream ' * method.client_streaming}{method.input_type}"
            returns = f"{'stream ' * method.server_streaming}{method.output_type}"
            yield f"rpc /{proto.package}.{service.name}/{method.name}({takes}) returns ({returns})"


def _messages(scope, messages, enums):
    for each in enums:
        yield from (f"{scope}.{each.name}.{value.name} = {value.number}" for value in each.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name
        for field in message.field:
            kind = field.type_name or field.Type.Name(field.type).removeprefix("TYPE_").lower()
            repeated = "repeated " * (field.label == field.LABEL_REPEATED)
            yield f"{name}.{field.name} = {field.number}, {repeated}{kind}"
        yield from _messages(name, message.nested_type, message.enum_type)
