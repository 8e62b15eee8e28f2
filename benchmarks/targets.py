"""Printing figures beside the project's targets for them."""


class Targets:
    def __init__(self):
        self.missed = 0

    def at_most(self, what, figure, limit):
        self._print(what, figure, f"at most {limit:g}", figure is not None and figure <= limit)

    def at_least(self, what, figure, limit):
        self._print(what, figure, f"at least {limit:g}", figure is not None and figure >= limit)

    def exit_status(self):
        return 1 if self.missed else 0

    def _print(self, what, figure, target, is_met):
        if figure is None:
            print(f"not run  {what}")
            return
        self.missed += not is_met
        print(f"{'met' if is_met else 'MISSED':8} {what}: {figure:,.3g} ({target})", flush=True)
