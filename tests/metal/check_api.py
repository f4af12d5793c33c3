"""Checks the metal backend's tables against PyObjC's description of Apple's headers.

Usage: check_api.py PRINT_API, with the folder that tools/setup/pyobjc fills in VOLUTE_PYOBJC
"""

import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

SKIPPED = 4
OLDEST_MACOS = (15, 0)
FRAMEWORKS = ["Cocoa", "Metal", "MetalPerformanceShaders", "MetalPerformanceShadersGraph"]
# NSObject's own methods are declared by the runtime, and so in no framework's metadata.
NEW = {"selector": "new", "class_method": True, "retval": {"typestr": "@"}, "args": []}


def version(text):
    return tuple(int(part) for part in text.split("."))


def accessors(prop):
    """The methods that a property declares."""
    renamed = dict(item for item in prop["attributes"] if isinstance(item, list))
    name = prop["name"]
    common = {**prop, "class_method": "class" in prop["attributes"]}
    yield {**common, "selector": renamed.get("getter", name), "retval": prop, "args": []}
    if "readonly" not in prop["attributes"]:
        setter = renamed.get("setter", f"set{name[0].upper()}{name[1:]}:")
        yield {**common, "selector": setter, "retval": {"typestr": "v"}, "args": [prop]}


class Headers:
    def __init__(self, folder):
        self.owners = {"NSObject": [{"methods": [NEW], "properties": []}]}
        self.enumerators, self.enumerations = {}, {}
        for framework in FRAMEWORKS:
            text = (folder / f"{framework}.fwinfo").read_text()
            definitions = json.loads(text[text.index("\n{") :])["definitions"]
            self.enumerators |= definitions["enum"]
            self.enumerations |= definitions["enum_type"]
            for name, owner in [*definitions["classes"].items(), *definitions["formal_protocols"].items()]:
                self.owners.setdefault(name, []).append(owner)

    def methods(self, name):
        """An owner's own methods, and then those that it inherits or adopts."""
        for owner in self.owners.get(name, []):
            yield from owner["methods"]
            for prop in owner["properties"]:
                yield from accessors(prop)
            for parent in [owner.get("super"), *owner.get("protocols", []), *owner.get("implements", [])]:
                if parent != name:
                    yield from self.methods(parent)

    def faults(self, row):
        """What is wrong with a row of either table."""
        return list(self.enumerator_faults(row) if row["kind"] == "Enumerator" else self.message_faults(row))

    def enumerator_faults(self, row):
        declared = self.enumerators.get(row["name"])
        if declared is None:
            yield "no such enumerator"
            return
        if declared["value"] != row["value"]:
            yield f"its value is {declared['value']}"
        real_type = [self.enumerations[declared["enum"]]["type"], declared["enum"]]
        if row["type"] != real_type:
            yield f"its type is {real_type}"
        yield from availability_faults(declared)

    def message_faults(self, row):
        to_class = row["kind"] == "Factory" and not row["name"].startswith("init")
        methods = self.methods(row["owner"])
        declared = next((m for m in methods if (m["selector"], m["class_method"]) == (row["name"], to_class)), None)
        if declared is None:
            yield "no such selector"
            return
        real_types = [self.type_of(part) for part in [declared["retval"], *declared["args"]]]
        if row["types"] != real_types:
            yield f"its types are {real_types}"
        for part in [declared, *self.owners[row["owner"]]]:
            yield from availability_faults(part)

    def type_of(self, declared):
        name, code = declared.get("type_name", ""), declared["typestr"]
        # A collection's type parameter has no encoding in the metadata.
        if name.startswith("ObjectType"):
            code = code.replace("?", "@")
        return [code, name if name in self.enumerations else ""]


def availability_faults(declared):
    if version(declared.get("introduced", "10.0")) > OLDEST_MACOS:
        yield f"it needs macOS {declared['introduced']}"
    if "deprecated" in declared or declared.get("unavailable"):
        yield "it is deprecated or unavailable"


class Tables(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        printed = subprocess.run([sys.argv[1]], capture_output=True, text=True, check=True).stdout
        cls.rows = [json.loads(line) for line in printed.splitlines()]
        cls.headers = Headers(Path(os.environ["VOLUTE_PYOBJC"]))

    def planted(self, original, **changes):
        row = next(row for row in self.rows if row["name"] == original)
        return "; ".join(self.headers.faults({**row, **changes}))

    def test_every_row_is_as_apple_declares_it(self):
        print(f"{len(self.rows)} rows")
        self.assertEqual({row["name"]: faults for row in self.rows if (faults := self.headers.faults(row))}, {})

    def test_a_wrong_selector_fails(self):
        self.assertEqual(self.planted("erfWithTensor:name:", name="erfcWithTensor:name:"), "no such selector")

    def test_a_wrong_receiver_fails(self):
        self.assertEqual(self.planted("contents", owner="MTLDevice"), "no such selector")
        self.assertEqual(self.planted("deviceWithMTLDevice:", kind="Method"), "no such selector")

    def test_a_wrong_argument_fails(self):
        for wrong in (["Q", "MPSDataType"], ["I", ""]):
            types = [["@", ""], ["@", ""], wrong, ["@", ""]]
            self.assertIn("its types are", self.planted("castTensor:toType:name:", types=types))

    def test_a_wrong_value_fails(self):
        self.assertEqual(self.planted("MPSGraphScatterModeSet", value=5), "its value is 6")

    def test_a_method_of_a_later_macos_fails(self):
        self.assertEqual(self.planted("newCommandQueue", name="newMTL4CommandQueue"), "it needs macOS 26.0")


if __name__ == "__main__":
    if "VOLUTE_PYOBJC" not in os.environ:
        sys.exit(SKIPPED)
    unittest.main(argv=sys.argv[:1])
