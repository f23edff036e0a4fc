"""Both implementations on one image: one piece swapped, or one taking over from the other."""

from heat import Heat, deployment, result, script
from image import (
    BOOT_DATA,
    OTHER,
    SETTINGS,
    SUBJECT,
    TEMPLATES,
    Case,
    install,
    install_element,
    read,
    run,
    trace,
    traced,
    write,
)


class Together(Case):
    def setUp(self):
        super().setUp()
        install_element()
        write(f"{TEMPLATES}/etc/colour", "{{colour}}")
        self.heat = Heat(self)
        settings = {"collectors": ["request"], "request": {"metadata_url": f"{self.heat.url}/m"}}
        self.listed = []
        self.heat.pages["/m"] = {"os-collect-config": settings, "deployments": self.listed}
        write(BOOT_DATA, self.heat.pages["/m"])
        write(SETTINGS, "[DEFAULT]\ncommand = os-refresh-config\n")
        self.round()

    def round(self, *flags):
        self.ok(run("os-collect-config", "heat_local", "request", "--one-time", *flags))

    def deploy(self, word):
        one = self.heat.awaiting(
            script(f"{trace(word)}; printf {word} > $heat_outputs_path.result")
        )
        self.listed += [one, deployment("os-apply-config", {"colour": word}, name=word)]
        self.round()
        self.assertEqual(
            (self.heat.signals(one), read("/etc/colour")), ([result(result=word)], word)
        )

    def test_each_piece_works_among_the_others_programs(self):
        pieces = ["os-collect-config", "os-refresh-config", "os-apply-config", "55-heat-config"]
        pieces += ["heat-config-notify", "hooks"]
        for piece in pieces:
            with self.subTest(piece):
                install(OTHER)
                install(SUBJECT, [piece])
                self.deploy(piece)
        self.assertEqual(traced(), pieces)

    def test_nothing_runs_or_is_signalled_again_after_a_takeover_and_a_return(self):
        self.listed.append(self.heat.awaiting(script(f"{trace('failed')}; exit 1")))
        self.deploy("before")
        for agent, word in [(OTHER, "during"), (SUBJECT, "after")]:
            install(agent)
            self.round("--command", trace("cache-looked-changed"))
            self.round("--force")
            self.deploy(word)
        self.assertEqual(traced(), ["failed", "before", "during", "after"])
        self.assertEqual(sum(one.method == "POST" for one in self.heat.requests), 4)
