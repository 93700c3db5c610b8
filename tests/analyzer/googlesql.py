"""A thin caller of Google's analyzer, as the package ``zetasql`` builds it."""

from google.protobuf.message import Message
from zetasql.core.exceptions import ServerError
from zetasql.core.local_service import ZetaSqlLocalService
from zetasql.types import LanguageOptions
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.public import options_pb2, type_pb2
from zetasql.wasi._pb2.zetasql.resolved_ast import resolved_node_kind_pb2

_KINDS = {"INTEGER": "INT64", "FLOAT": "DOUBLE", "FLOAT64": "DOUBLE", "BOOLEAN": "BOOL", "RECORD": "STRUCT"}


class RejectedError(Exception):
    """The analyzer refuses the statement."""


class Analyzer:
    """Starting one takes about 20 seconds."""

    def __init__(self):
        self._client = ZetaSqlLocalService.get_instance().wasm_client
        self._language = language = LanguageOptions.maximum_features().to_proto()
        language.product_mode = options_pb2.PRODUCT_EXTERNAL
        language.enabled_language_features.extend([options_pb2.FEATURE_CREATE_TABLE_CLONE, options_pb2.FEATURE_PIPES])
        language.reserved_keywords.append("QUALIFY")
        kinds = resolved_node_kind_pb2.ResolvedNodeKind.items()
        language.supported_statement_kinds.extend(number for name, number in kinds if name.endswith("_STMT"))

    def catalog(self, tables):
        """Register tables, given as ``{full name: (the paths that reach it, REST fields)}``, and return an id."""
        request = service.RegisterCatalogRequest()
        root = request.simple_catalog
        root.name = "root"
        root.builtin_function_options.language_options.CopyFrom(self._language)
        for full_name, (paths, fields) in tables.items():
            for *folders, name in paths:
                catalog = root
                for folder in folders:
                    known = (inner for inner in catalog.catalog if inner.name.lower() == folder.lower())
                    catalog = next(known, None) or catalog.catalog.add(name=folder)
                table = catalog.table.add(name=full_name, name_in_catalog=name)
                for field in fields:
                    is_pseudo = field["name"].startswith(("_TABLE_", "_PARTITION"))
                    column = table.column.add(name=field["name"], is_writable_column=True, is_pseudo_column=is_pseudo)
                    _set_type(column.type, field)
        return self._call("RegisterCatalog", request, service.RegisterResponse).registered_id

    def release(self, catalog):
        self._call("UnregisterCatalog", service.UnregisterRequest(registered_id=catalog), service.RegisterResponse)

    def analyze(self, sql, catalog, parameters=()):
        """Return the resolved statement. Parameters are REST fields."""
        request = service.AnalyzeRequest(sql_statement=sql, registered_catalog_id=catalog)
        request.options.language_options.CopyFrom(self._language)
        for field in parameters:
            _set_type(request.options.query_parameters.add(name=field["name"]).type, field)
        return self._call("Analyze", request, service.AnalyzeResponse).resolved_statement

    def _call(self, method, request, response):
        try:
            return self._client.call_grpc_func(f"ZetaSqlLocalService_{method}", request, response)
        except ServerError as error:
            raise RejectedError(str(error)) from None


def _set_type(proto, field):
    if field.get("mode") == "REPEATED":
        proto.type_kind = type_pb2.TYPE_ARRAY
        proto = proto.array_type.element_type
    proto.type_kind = type_pb2.TypeKind.Value(f"TYPE_{_KINDS.get(field['type'], field['type'])}")
    if proto.type_kind == type_pb2.TYPE_STRUCT:
        proto.struct_type.SetInParent()
    for inner in field.get("fields", ()):
        _set_type(proto.struct_type.field.add(field_name=inner["name"]).field_type, inner)


def nodes(message, parents=()):
    """Yield each node of a resolved statement, with the nodes above it."""
    kind = message.DESCRIPTOR.name
    if kind in ("ResolvedColumnProto", "TypeProto", "FunctionSignatureProto", "ValueWithTypeProto"):
        return
    if not kind.startswith("Any"):  # These only say which kind of node they hold.
        yield message, parents
        parents = (*parents, message)
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from nodes(child, parents)


def unwrap(message):
    """Return the node that a chain of ``Any...`` messages holds."""
    while message.DESCRIPTOR.name.startswith("Any"):
        message = message.ListFields()[0][1]
    return message


def columns_of(scan):
    """Return the columns that a scan gives."""
    scan = unwrap(scan)
    while not hasattr(scan, "column_list"):
        scan = scan.parent
    return scan.column_list
