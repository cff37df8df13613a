//! Reads a fuzzer's bytes as a series of choices.

/// Past the end, every choice is the first.
pub struct Choices<'a>(pub &'a [u8]);

impl Choices<'_> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or_default()
    }

    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.byte()) % count
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn rarely(&mut self) -> bool {
        self.below(8) == 7
    }

    pub fn of<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub fn among<T>(&mut self, mut options: impl ExactSizeIterator<Item = T>) -> Option<T> {
        options.nth(self.below(options.len().max(1)))
    }

    /// Most are small, as the ids of nodes, switches and ports are. The rest lie by a power of two.
    pub fn number(&mut self) -> u64 {
        match self.byte() {
            small @ ..128 => u64::from(small % 5),
            choice => {
                let power = self.of(&[64, 63, 48, 32, 31, 20, 16, 12, 8, 5]);
                let offset = [-1, -2, 0, 1, -3, -256][usize::from(choice) % 6];
                1_u64.unbounded_shl(power).wrapping_add_signed(offset)
            }
        }
    }
}
