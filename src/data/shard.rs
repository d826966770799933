//! One machine's share of a job.

use std::{fmt, ops::Range, str::FromStr};

use crate::{Error, Result, error::invalid};

/// `I/N`. The shard 0 is the shard `N`, so that counting from 0 and from 1 both cover the job once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: u32,
    count: u32,
}

impl Shard {
    /// Its places in a list, which is cut only between whole groups. There may be none.
    pub fn places(self, length: usize, group: usize) -> Range<usize> {
        let groups = length.div_ceil(group) as u128;
        let end = |number: u32| length.min((groups * u128::from(number) / u128::from(self.count)) as usize * group);
        let number = if self.number == 0 { self.count } else { self.number };
        end(number - 1)..end(number)
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once('/').map(|(number, count)| (number.trim().parse(), count.trim().parse())) {
            Some((Ok(number), Ok(count @ 1..))) if number <= count => Ok(Self { number, count }),
            _ => Err(invalid!("give this shard's number and how many there are, like 3/8")),
        }
    }
}

/// As in the names of files.
impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}of{}", self.number, self.count)
    }
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;

    #[test]
    fn shards_cover_a_list_once_from_either_base() {
        for (length, group, count, base) in iproduct!([1, 7, 64, 130], [1, 64], [1, 3, 8], [0, 1]) {
            let parts = (base..base + count).map(|number| Shard { number, count }.places(length, group)).collect_vec();
            assert!(parts.iter().all(|part| part.is_empty() || part.start % group == 0));
            assert_eq!(parts.into_iter().flatten().sorted().collect_vec(), (0..length).collect_vec());
        }
    }
}
