import tempfile
import unittest
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from heatshield_hook import Deployment, Failure, files, process, services


@dataclass
class Inputs:
    port: int
    debug: bool
    ports: list[int]
    limits: dict[str, float]
    level: Literal["low", "high"]
    text: str
    absent: int | None
    unset: list[str] = field(default_factory=lambda: ["default"])


class Reading(unittest.TestCase):
    def test_inputs_convert_to_the_fields_of_a_dataclass(self):
        given = {
            "port": "8080",
            "debug": "True",
            "ports": "80, 443",
            "limits": '{"a": "1"}',
            "level": "low",
            "text": {"é": [1, None]},
            "unset": "",
        }
        wanted = Inputs(8080, True, [80, 443], {"a": 1.0}, "low", '{"\\u00e9": [1, null]}', None)
        self.assertEqual(Deployment(inputs=given).inputs_as(Inputs), wanted)

    def test_errors_name_the_input_and_keep_its_value_secret(self):
        for value in ["hunter2", 2.5, True, None]:
            with self.assertRaises(Failure) as raised:
                Deployment(inputs={"port": value}).input("port", int)
            self.assertEqual(str(raised.exception), "bad input: `port` must be a whole number")
        with self.assertRaisesRegex(Failure, "^bad option: `name` is missing$"):
            Deployment().option("name", str)
        self.assertNotIn("hunter2", repr(Deployment(inputs={"password": "hunter2"})))


class NativeHost(unittest.TestCase):
    def test_write_replaces_content_and_mode(self):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "a/b/secret")
        files.create_dir(path.parent, 0o700)
        files.write(path, "old", 0o644)
        files.write(path, b"new", 0o400)
        self.assertEqual((path.read_text(), path.stat().st_mode & 0o777), ("new", 0o400))

    def test_a_link_is_replaced_and_units_are_left_alone(self):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "current")
        files.symlink("one", path)
        files.symlink("two", path)
        self.assertEqual(path.readlink(), Path("two"))
        self.assertRaisesRegex(Failure, "only under heatshield", services.stop, "no-such-unit")

    def test_programs_run(self):
        argv = ["sh", "-c", 'cat; echo "$WORD" >&2; kill $$']
        finished = process.capture(argv, stdin="in", env={"WORD": "err"})
        self.assertEqual(finished, process.Finished(-15, b"in", b"err\n"))
        self.assertRaises(process.NotFound, process.run, ["no-such-program"])
        self.assertRaises(process.TimedOut, process.run, ["sleep", "600"], timeout=0.001)
        self.assertRaises(TypeError, process.run, "ls -l")
