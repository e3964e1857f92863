//! Text that is valid in an object whose character set the source's names have fixed.

use dicom_core::Tag;
use dicom_dictionary_std::tags;

use crate::read::{Subject, date};

/// The letters that Sulcus's own text, and that of plugins, can use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Alphabet {
    Unicode,
    Latin1,
    /// What every character set shares.
    Ascii,
}

impl Alphabet {
    /// The Specific Character Set under which the source's bytes keep their meaning, and what else it can say.
    pub fn choose(subject: &Subject, needs_unicode: bool) -> (&[u8], Self) {
        let plain = subject.values().all(|(_, value)| value.is_ascii() && !value.contains(&0x1b));
        match subject.value(tags::SPECIFIC_CHARACTER_SET) {
            _ if plain && needs_unicode => (b"ISO_IR 192", Self::Unicode),
            _ if plain => (b"ISO_IR 100", Self::Latin1),
            b"ISO_IR 192" => (b"ISO_IR 192", Self::Unicode),
            // Letters outside ASCII with no character set are not valid, so the likeliest one is named.
            b"" if subject.values().all(|(_, value)| str::from_utf8(value).is_ok()) => (b"ISO_IR 192", Self::Unicode),
            b"" | b"ISO_IR 100" => (b"ISO_IR 100", Self::Latin1),
            other => (other, Self::Ascii),
        }
    }

    /// One value of one line, never empty, and cut at a letter to at most `limit` bytes.
    pub fn line(self, text: &str, limit: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        for letter in text.trim().chars() {
            let before = bytes.len();
            match (self, letter) {
                (_, '\\') => bytes.push(b'/'),
                _ if letter.is_control() => bytes.push(b' '),
                (Self::Unicode, _) => bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
                (Self::Latin1, ..='\u{ff}') | (Self::Ascii, ..='~') => bytes.push(letter as u8),
                _ => bytes.push(b'?'),
            }
            if bytes.len() > limit {
                bytes.truncate(before);
                break;
            }
        }
        if bytes.trim_ascii().is_empty() { b"-".into() } else { bytes }
    }
}

/// A source's value, or nothing where it is a date, time, age or sex that the standard does not allow.
pub(super) fn valid_or_empty(tag: Tag, value: &[u8]) -> &[u8] {
    let digits = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_digit);
    let valid = match tag {
        tags::STUDY_DATE | tags::PATIENT_BIRTH_DATE => {
            digits(value) && str::from_utf8(value).ok().and_then(date).is_some()
        }
        tags::PATIENT_AGE => {
            matches!(value, [count @ .., b'D' | b'W' | b'M' | b'Y'] if count.len() == 3 && digits(count))
        }
        tags::PATIENT_SEX => matches!(value, b"F" | b"M" | b"O"),
        tags::STUDY_TIME => {
            let (clock, fraction) = value.split_at(value.len().min(6));
            let in_range =
                clock.chunks(2).zip([b"23", b"59", b"60"]).all(|(two, most)| two.len() == 2 && two <= &most[..]);
            let fraction_fits = matches!(fraction, [b'.', part @ ..] if (1..=6).contains(&part.len()) && digits(part));
            digits(clock) && in_range && (fraction.is_empty() || fraction_fits)
        }
        _ => true,
    };
    if valid { value } else { b"" }
}
