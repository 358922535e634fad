"""Column types for SQLAlchemy 2. Each holds text, and NULL stays NULL."""

import itertools
from collections.abc import Iterator
from typing import Any

from sqlalchemy import (
    BinaryExpression,
    BindParameter,
    ClauseElement,
    ColumnClause,
    Dialect,
    Engine,
    Insert,
    LargeBinary,
    Null,
    String,
    Update,
    event,
    type_coerce,
)
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import operators
from sqlalchemy.types import NullType, TypeDecorator

from sm4d._client import Client

__all__ = ["BlindIndex", "Encrypted", "FormatPreserving", "StoredIndex"]

_ON_ONE = (operators.eq, operators.ne)
_ON_MANY = (operators.in_op, operators.not_in_op)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"the column holds text, not {type(value).__name__}")
    return value


class _Protected(TypeDecorator[Any]):
    """Turns a test for equality into a search, and refuses what would silently find nothing."""

    def stored_forms(self, value: str) -> list[bytes] | list[str]:
        raise NotImplementedError

    def layout(self) -> tuple[object, ...]:
        """Equal for columns whose stored bytes mean the same."""
        raise NotImplementedError

    def is_like(self, expression: object) -> bool:
        other = getattr(expression, "type", None)
        return type(other) is type(self) and other.layout() == self.layout()

    def check_joins(self) -> None:
        """Raises unless equal values are stored alike."""

    class Comparator(TypeDecorator.Comparator[Any]):
        type: "_Protected"

        def operate(self, op: operators.OperatorType, *other: Any, **options: Any) -> Any:
            if not other or other[0] is None or isinstance(other[0], Null):
                return super().operate(op, *other, **options)
            if op not in _ON_ONE + _ON_MANY:
                raise TypeError("an encrypted column can be compared only for equality")
            (given,) = other
            if isinstance(given, BindParameter):
                raise TypeError("give the value itself, so that every key version is searched")
            if hasattr(given, "__clause_element__") or isinstance(given, ClauseElement):
                test: Any = super().operate(op, given, **options)
                return _Join(test.left, test.right, test.operator, test.type, test.negate)
            values = [given] if op in _ON_ONE else given
            forms = [form for value in values for form in self.type.stored_forms(_text(value))]
            found = type_coerce(self.expr, self.type.impl_instance).in_(forms)
            return found if op in (operators.eq, operators.in_op) else ~found

    comparator_factory = Comparator


class _Join(BinaryExpression[bool]):
    """It is checked only when it is compiled, since SQLAlchemy itself compares columns with ==."""

    inherit_cache = True


@compiles(_Join)
def _compile_join(join: _Join, compiler: Any, **options: Any) -> Any:
    kind = join.left.type
    if not isinstance(kind, _Protected) or not kind.is_like(join.right):
        raise TypeError("joined columns need the same type, key, context and format")
    kind.check_joins()
    return compiler.visit_binary(join, **options)


class Encrypted(_Protected):
    """A record. Under a siv key it can be compared for equality; under an aead key it cannot."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, client: Client, key: str, context: str = "") -> None:
        super().__init__()
        self.client, self.key, self.context = client, key, context

    def process_bind_param(self, value: object, dialect: Dialect) -> bytes | None:
        if value is None:
            return None
        return self.client.encrypt(self.key, _text(value).encode(), context=self.context)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else self.client.decrypt(value, context=self.context).decode()

    def stored_forms(self, value: str) -> list[bytes]:
        return self.client.search_terms(self.key, value, context=self.context)

    def layout(self) -> tuple[object, ...]:
        return self.key, self.context

    def check_joins(self) -> None:
        self.stored_forms("")


class StoredIndex(bytes):
    """What a BlindIndex column reads as. It is written back as it is."""


class BlindIndex(_Protected):
    """Set it to the text, and compare it with text. `version` is the one that is written."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, client: Client, key: str, version: int, length: int = 16) -> None:
        super().__init__()
        self.client, self.key, self.version, self.length = client, key, version, length
        self._hmac = client.hmac(key, version=version, length=length)

    def process_bind_param(self, value: object, dialect: Dialect) -> bytes | None:
        if value is None or isinstance(value, StoredIndex):
            return value
        return self._hmac.mac(_text(value))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> StoredIndex | None:
        return None if value is None else StoredIndex(value)

    def stored_forms(self, value: str) -> list[bytes]:
        return self._hmac.search_terms(value)

    def layout(self) -> tuple[object, ...]:
        return self.key, self.length


class FormatPreserving(_Protected):
    """FF1 text. It names no version, so the whole column is under `version`."""

    impl = String
    cache_ok = True

    def __init__(
        self,
        client: Client,
        key: str,
        version: int,
        context: str = "",
        alphabet: str = "",
        keep_prefix: int = 0,
        keep_suffix: int = 0,
    ) -> None:
        super().__init__(256)
        self.client, self.key, self.version, self.context = client, key, version, context
        self.alphabet, self.keep_prefix, self.keep_suffix = alphabet, keep_prefix, keep_suffix
        self._ff1 = client.ff1(
            key,
            version=version,
            alphabet=alphabet,
            keep_prefix=keep_prefix,
            keep_suffix=keep_suffix,
        )

    def process_bind_param(self, value: object, dialect: Dialect) -> str | None:
        return None if value is None else self._ff1.encrypt(_text(value), context=self.context)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else self._ff1.decrypt(value, context=self.context)

    def stored_forms(self, value: str) -> list[str]:
        return [self._ff1.encrypt(value, context=self.context)]

    def layout(self) -> tuple[object, ...]:
        return (
            self.key,
            self.version,
            self.context,
            self.alphabet,
            self.keep_prefix,
            self.keep_suffix,
        )


@event.listens_for(Engine, "handle_error")
def _hide_plaintext(context: ExceptionContext) -> None:
    """An error from before the database was reached shows values that are not yet encrypted."""
    error = context.sqlalchemy_exception
    if error is not None and not isinstance(error, DBAPIError):
        error.hide_parameters, error.params = True, None


def _assignments(statement: Insert | Update) -> Iterator[tuple[Any, object]]:
    """SQLAlchemy has no public way to read these."""
    yield from (statement._values or {}).items()
    yield from getattr(statement, "_ordered_values", None) or ()
    for row in itertools.chain.from_iterable(statement._multi_values):
        yield from (
            row.items() if isinstance(row, dict) else zip(statement.table.c, row, strict=False)
        )
    if isinstance(statement, Insert) and statement.select is not None:
        yield from zip(
            statement._select_names or (), statement.select.selected_columns, strict=False
        )


@event.listens_for(Engine, "before_execute")
def _refuse_expressions(_connection: object, statement: object, *_others: object) -> None:
    """The database works an expression out, so its result would be stored in the clear."""
    if not isinstance(statement, Insert | Update):
        return
    for target, value in _assignments(statement):
        column = statement.table.c.get(target) if isinstance(target, str) else target
        kind = getattr(column, "type", None)
        if not isinstance(kind, _Protected) or not isinstance(value, ClauseElement):
            continue
        is_plain_value = isinstance(value, BindParameter) and isinstance(value.type, NullType)
        is_copy = isinstance(value, BindParameter | ColumnClause) and kind.is_like(value)
        if not (is_plain_value or is_copy or isinstance(value, Null)):
            raise TypeError("an encrypted column takes a value, and no SQL expression")
