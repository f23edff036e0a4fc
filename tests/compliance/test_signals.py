"""heat-config-notify. The transports that need Keystone are tested against the real one."""

from heat import Heat, result, script
from image import Case, run, write


class Signals(Case):
    def notify(self, body, verb="POST", statuses=()):
        self.heat = Heat(self)
        self.heat.statuses += statuses
        self.one = self.heat.awaiting(script(""), verb)
        return run("heat-config-notify", write("/run/record.json", self.one), stdin=body)

    def test_the_body_goes_to_the_signed_url_with_its_verb(self):
        for verb in ["POST", "PUT"]:
            self.ok(self.notify({"b": "é", "a": 1.0}, verb))
            (sent,) = self.heat.requests
            self.assertEqual((sent.method, sent.body), (verb, b'{"b": "\\u00e9", "a": 1.0}'))
            self.assertEqual(sent.headers["Content-Type"], "application/json")
            self.assertTrue(sent.path.endswith("?Signature=sesame"))

    def test_what_is_not_json_goes_as_an_empty_object(self):
        for body in ["", "words"]:
            self.ok(self.notify(body))
            self.assertEqual(self.heat.signals(self.one), [{}])

    def test_a_missing_argument_or_file_is_status_1(self):
        for words in [[], ["/run/absent.json"]]:
            self.assertEqual(run("heat-config-notify", *words).returncode, 1)

    def test_no_signal_is_no_error(self):
        self.ok(run("heat-config-notify", write("/run/record.json", script("")), stdin={}))

    def test_a_put_is_repeated_after_a_server_error(self):
        self.ok(self.notify({}, "PUT", [503]))
        self.assertEqual(len(self.heat.requests), 2)

    def test_a_post_that_heat_does_not_take(self):
        status = self.notify({}, "POST", [503, 404]).returncode
        seen = status, len(self.heat.requests)
        self.differs("Refused signal", seen, python=(0, 1), heatshield=(1, 2))

    def test_a_result_that_is_too_large(self):
        self.notify(result("x" * 2_000_000 + "end"))
        sent = [(len(one.body) <= 950_000, b'end"' in one.body) for one in self.heat.requests]
        self.differs("Large result", sent, python=[], heatshield=[(True, True)])

    def test_the_signed_url_in_the_log(self):
        self.differs(
            "Secrets in logs", "sesame" in self.notify({}).stderr, python=True, heatshield=False
        )
