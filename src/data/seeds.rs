//! Lists of seeds, as typed on a command line or saved in a file.

use std::{
    ops::{Range, RangeInclusive},
    path::Path,
    str::FromStr,
};

use itertools::Itertools;
use rangemap::RangeInclusiveSet;

use super::stamp::check_version;
use crate::{
    Error, Result,
    error::{ensure, invalid},
    limit::read_text,
};

const MAX_FILE_BYTES: u64 = 64 << 20;
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

/// Different seeds, in the order of their first mention.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seeds {
    ranges: Vec<RangeInclusive<u32>>,
    /// If `refine scan` listed them as the worst: the options that decided their pictures.
    pub scanned_with: Option<String>,
}

impl Seeds {
    /// A scan's list names these in a comment.
    pub const SCAN_FORMAT: &str = "refine-scan";
    pub const SCAN_VERSION: u32 = 1;

    /// A list such as `0-63,85`, or the path of a file that holds one.
    pub fn from_argument(argument: &str) -> Result<Self> {
        let path = Path::new(argument);
        match argument.parse() {
            Ok(seeds) => Ok(seeds),
            Err(_) if path.exists() => Self::load(path),
            Err(error) if argument.contains(|c: char| c.is_alphabetic()) => {
                Err(error.about(format!("there is no file {argument}, and it is no list of seeds")))
            }
            Err(error) => Err(error),
        }
    }

    /// Reads a text file. It may have `#` comments, a title, and a header that names a `seed` column.
    pub fn load(path: &Path) -> Result<Self> {
        parse_file(&read_text(path, MAX_FILE_BYTES)?).map_err(|error| error.about(path.display()))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + Send {
        self.ranges.iter().cloned().flatten()
    }

    /// Those at some places of the list, if there are any.
    pub fn at(&self, places: Range<usize>) -> Option<Self> {
        let mut passed = 0;
        let part = |range: &RangeInclusive<u32>| {
            let first = passed;
            passed += (range.end() - range.start()) as usize + 1;
            let (from, to) = (places.start.max(first), places.end.min(passed));
            let seed = |place: usize| range.start() + (place - first) as u32;
            (from < to).then(|| seed(from)..=seed(to - 1))
        };
        let chosen = Self::from_ranges(self.ranges.iter().filter_map(part).collect()).ok()?;
        Some(Self { scanned_with: self.scanned_with.clone(), ..chosen })
    }

    pub fn to_set(&self) -> RangeInclusiveSet<u32> {
        self.ranges.iter().cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.ranges.iter().map(|range| (range.end() - range.start()) as usize + 1).sum()
    }

    pub fn from_each(seeds: impl IntoIterator<Item = u32>) -> Result<Self> {
        Self::from_ranges(seeds.into_iter().map(|seed| seed..=seed).collect())
    }

    pub fn from_ranges(ranges: Vec<RangeInclusive<u32>>) -> Result<Self> {
        ensure!(!ranges.is_empty(), "no seeds are listed; write them like 0-63,85");
        let (mut seen, mut fresh) = (RangeInclusiveSet::new(), Vec::new());
        for range in ranges {
            fresh.extend(seen.gaps(&range));
            seen.insert(range);
        }
        let join = |a: RangeInclusive<u32>, b: RangeInclusive<u32>| match a.end().checked_add(1) {
            Some(next) if next == *b.start() => Ok(*a.start()..=*b.end()),
            _ => Err((a, b)),
        };
        Ok(Self { ranges: fresh.into_iter().coalesce(join).collect(), scanned_with: None })
    }
}

impl FromStr for Seeds {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        Self::from_ranges(parse_list(list)?)
    }
}

impl std::fmt::Display for Seeds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let write = |range: &RangeInclusive<u32>| [range.start(), range.end()].iter().dedup().join("-");
        write!(f, "{}", self.ranges.iter().map(write).format(","))
    }
}

fn parse_file(text: &str) -> Result<Seeds> {
    let (scanned_with, mut ranges, mut header) = (scan_options(text)?, Vec::new(), Vec::new());
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (number, line) in (1..).zip(lines.map(|line| line.split('#').next().unwrap_or_default())) {
        if words(line).is_empty() {
            continue;
        }
        // This is how pandas heads its index and one unnamed column.
        let line = if number == 1 && line == ",0" { ",seed" } else { line };
        if ranges.is_empty() && is_heading(line) {
            header = cells(line).map(|cell| words(cell).join(" ").to_lowercase()).collect();
            continue;
        }
        let column = header.iter().position(|name| name == "seed" || name == "seeds");
        let listed = match column {
            None | Some(0) if header.iter().filter(|name| !name.is_empty()).count() < 2 => {
                match cells(line).exactly_one() {
                    Ok(cell) if cell.contains(',') => one_number(cell),
                    _ => Ok(line),
                }
            }
            Some(column) => one_number(cells(line).nth(column).unwrap_or_default()),
            None if line.contains(SEPARATORS) => Err(invalid!("none of the columns is headed `seed`; rename one")),
            None => Ok(line),
        };
        ranges.extend(listed.and_then(parse_list).map_err(|error| on_line(error, number))?);
    }
    Ok(Seeds { scanned_with, ..Seeds::from_ranges(ranges)? })
}

/// What follows the format and its version in a scan's first line.
fn scan_options(text: &str) -> Result<Option<String>> {
    let lower = text.to_lowercase();
    let Some((_, rest)) = lower.split_once(&format!("# {}", Seeds::SCAN_FORMAT)) else { return Ok(None) };
    let mut words = rest.split(['\n', '\r']).next().unwrap_or_default().split_whitespace();
    let version = words.next().and_then(|version| version.parse().ok());
    check_version(Seeds::SCAN_FORMAT, version.unwrap_or_default(), Seeds::SCAN_VERSION)?;
    Ok(Some(words.join(" ")))
}

/// A separator between quotes belongs to its cell.
fn cells(line: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    line.split(move |c| {
        is_quoted ^= c == '"';
        !is_quoted && SEPARATORS.contains(&c)
    })
}

/// Spreadsheets write 1200 as `1,200` or `1 200`, which would pass for a list.
fn one_number(cell: &str) -> Result<&str> {
    let words = words(cell);
    let is_grouped = words.len() > 1 && words[0].len() <= 3 && words[1..].iter().all(|word| word.len() == 3);
    ensure!(!is_grouped, "{} may be one seed or several; save the table without thousands separators", cell.trim());
    Ok(cell)
}

fn on_line(error: Error, number: usize) -> Error {
    error.map_message(|cause| format!("line {number}: {cause}. Put # before any note or title"))
}

/// A line that starts or ends with a seed might be data, so it is never skipped.
fn is_heading(line: &str) -> bool {
    let words = words(line);
    let starts_like_data = |word: &String| word.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    !words.first().is_some_and(starts_like_data)
        && [words.first(), words.last()].into_iter().flatten().all(|word| parse_item(word).is_err())
}

fn words(line: &str) -> Vec<String> {
    let joined = line.split(['-', '–', '—']).map(str::trim).join("-");
    let is_gap = |c: char| c.is_whitespace() || SEPARATORS.contains(&c) || "\"'[]()".contains(c);
    joined.split(is_gap).filter(|word| !word.is_empty()).map(String::from).collect()
}

fn parse_list(list: &str) -> Result<Vec<RangeInclusive<u32>>> {
    words(list).iter().map(|word| parse_item(word)).collect()
}

fn parse_item(word: &str) -> Result<RangeInclusive<u32>> {
    let lower = word.to_lowercase();
    let name = lower.rsplit(['/', '\\']).next().unwrap_or_default();
    let digits = name.strip_prefix("seed").map_or(lower.as_str(), |rest| rest.trim_end_matches(".png"));
    let (first, last) = digits.split_once('-').unwrap_or((digits, digits));
    let (Some(first), Some(last)) = (whole_number(first), whole_number(last)) else {
        let shown: String = word.chars().take(40).collect();
        return Err(invalid!("{shown:?} is not a seed from 0 to {}, nor a range like 0-63", u32::MAX));
    };
    ensure!(first <= last, "the range {word} runs backwards; write {last}-{first}");
    Ok(first..=last)
}

/// pandas may write 85 as `85.0`, and NumPy as `8.5e+01`. Other decimals could be thousands, as in `1.000`.
fn whole_number(text: &str) -> Option<u32> {
    let float = || text.parse::<f64>().ok().filter(|&value| f64::from(value as u32) == value).map(|value| value as u32);
    if text.ends_with(".0") || text.contains("e+") { float() } else { text.parse().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_people_write_them() {
        for text in [
            "1-3,85",
            "1\r\n2\r\n\r\n3\r\n85\r\n",
            "1 - 3; 85 # the last one is bad",
            "Bad seeds of run B\nSeed\n1\n2\n3\n85\n2",
            "rank,seed,score\n9,1,0.5\n8,2,0.25\n7,3,1\n6,85,2",
            "\"seed\";\"note\"\r\"1-3\";x\r85;y",
            "score,seed\n\"0,5\",1-3\n\"1,5\",85",
            "[1, 2, 3.0, 8.500000e+01]",
            ",seed\n0,1\n1,2\n2,3\n3,85",
            ",0\n0,1\n1,2\n2,3\n3,85",
            "seed0001.png\nout/seed0002.png\nSEED0003.PNG\nseed85",
        ] {
            assert_eq!(parse_file(text).unwrap().to_string(), "1-3,85", "{text:?}");
        }
    }

    #[test]
    fn doubtful_files_are_refused() {
        for (text, cause) in [
            ("9-3", "write 3-9"),
            ("1\n2\nthree", "line 3"),
            ("1O\n11", "\"1O\""),
            ("-4\n5", "\"-4\""),
            ("bad: 1, 2\n3", "\"bad:\""),
            ("rank,id\n1,85", "headed `seed`"),
            ("rank,seed\n1,\"1,200\"", "thousands"),
            ("seed\n\"1,200\"", "thousands"),
            ("rank;seed\n1;1 200", "thousands"),
            ("4294967296", "not a seed"),
            ("# nothing", "no seeds"),
        ] {
            let message = parse_file(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{text:?}: {message}");
        }
    }

    #[test]
    fn repeats_keep_their_first_place() {
        let seeds: Seeds = "7,0-9,4294967295".parse().unwrap();
        assert_eq!((seeds.to_string().as_str(), seeds.count()), ("7,0-6,8-9,4294967295", 11));
    }
}
