"""Tells whose kernels did some work, from our counters and from the emulated device's."""

import tch_xpu_emulated
import tch_xpu_ops

# Each of these reads back whether its indices or probabilities are in range.
CHECKING = "aten::index_", "aten::gather", "aten::scatter", "aten::bernoulli_.Tensor"


class Witness:
    def __enter__(self):
        self._before = tch_xpu_ops.registered()
        tch_xpu_emulated.served_by_torch()
        return self

    def __exit__(self, *_):
        self.by_torch = tch_xpu_emulated.served_by_torch()
        self.handled, self.declined = {}, {}
        for name, counts in tch_xpu_ops.registered().items():
            if (before := self._before[name]) != counts:
                if calls := counts.handled - before.handled:
                    self.handled[name] = calls
                if calls := counts.declined - before.declined:
                    self.declined[name] = calls

    @property
    def server(self):
        """`ours` only if no kernel of torch's took part. Some work needs `nobody`."""
        checks = sum(n for name, n in self.handled.items() if name.startswith(CHECKING))
        is_check = checks and self.declined == {"aten::copy_": checks}
        if self.by_torch - ({"aten::copy_"} if is_check else set()):
            return "torch"
        return "ours" if self.handled else "nobody"
