"""Version numbers of stored JSON documents, and the upgrade functions between versions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from conversations.exceptions import CompassError

VERSION_KEY = "format_version"
JsonDocument = dict[str, Any]


class UnsupportedVersionError(CompassError):
    status = 500


def get_version(document: JsonDocument) -> Any:
    """Return the format version of `document`. A document with no `VERSION_KEY` has version 1."""
    return document.get(VERSION_KEY, 1)


@dataclass(frozen=True)
class VersionedFormat:
    """`upgrades[0]` converts a document from version 1 to 2, `upgrades[1]` from 2 to 3, and so on.

    Appending a function adds a version. Documents are upgraded when read, and stored rows are never rewritten.
    """

    name: str
    upgrades: Sequence[Callable[[JsonDocument], JsonDocument]] = ()

    @property
    def current_version(self) -> int:
        return len(self.upgrades) + 1

    def add_version(self, document: JsonDocument) -> JsonDocument:
        """Return `document` marked with the current version. Version 1 is implicit, which saves bytes in every row."""
        return {**document, VERSION_KEY: self.current_version} if self.upgrades else document

    def validate_version(self, version: Any) -> None:
        if type(version) is not int or not 1 <= version <= self.current_version:
            raise UnsupportedVersionError(
                f"{self.name} has format version {version!r:.40}, but the newest version that this release reads is "
                f"{self.current_version}; upgrade Compass"
            )

    def upgrade_document(self, document: JsonDocument, version: int | None = None) -> JsonDocument:
        """Convert `document` to the current version. Pass `version` if it is stored outside the document."""
        version = get_version(document) if version is None else version
        self.validate_version(version)
        for upgrade in self.upgrades[version - 1 :]:
            document = upgrade(document)
        return document
