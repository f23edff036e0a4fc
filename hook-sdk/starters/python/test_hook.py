import unittest

from heatshield_hook import Deployment, Failure
from hook import apply


class Greeting(unittest.TestCase):
    def test_greets_by_name(self):
        outputs = apply(Deployment(inputs={"name": "world"}))
        self.assertEqual(outputs["greeting"], "Hello, world!")

    def test_needs_a_name(self):
        self.assertRaises(Failure, apply, Deployment())
