//! DIMSE messages over the upper layer's PDUs (PS3.7 section 9.3 and PS3.8 annex E).

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use dicom_core::Tag;
use dicom_dictionary_std::tags;
use dicom_ul::pdu::{AbortRQSource, PDU_HEADER_SIZE, PDV_HEADER_SIZE, PDataValue, PDataValueType, UserVariableItem};
use dicom_ul::{Pdu, read_pdu, write_pdu};

use super::Error;
use crate::read::dataset::{DataSet, Encoding};
use crate::write::attributes::{Attributes, IMPLEMENTATION_NAME, IMPLEMENTATION_UID};

pub(super) const APPLICATION_CONTEXT: &str = "1.2.840.10008.3.1.1.1";
const MAX_PDU_BYTES: u32 = 1 << 20;
/// The longest command or query answer.
const MAX_MESSAGE_BYTES: usize = 1 << 20;

pub(super) const C_STORE: u16 = 0x0001;
pub(super) const C_FIND: u16 = 0x0020;
pub(super) const C_MOVE: u16 = 0x0021;
pub(super) const C_ECHO: u16 = 0x0030;
pub(super) const C_CANCEL: u16 = 0x0fff;
pub(super) const RESPONSE: u16 = 0x8000;
const NO_DATA_SET: u16 = 0x0101;

pub(super) trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// A TCP connection that never waits for a delayed acknowledgement.
pub(super) struct Socket(TcpStream);

impl Socket {
    pub fn new(stream: TcpStream, timeout: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        Ok(Self(stream))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A sender with Nagle's algorithm on, as DCMTK has, would otherwise lose 40 ms on each instance.
        #[cfg(target_os = "linux")]
        std::os::linux::net::TcpStreamExt::set_quickack(&self.0, true)?;
        let timed_out = |error: io::Error| match error.kind() {
            io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
            _ => error,
        };
        self.0.read(buffer).map_err(timed_out)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A request or a response, without its data set.
pub(super) struct Command {
    pub context: u8,
    bytes: Vec<u8>,
}

impl Command {
    pub fn fields(&self) -> DataSet<'_> {
        DataSet::parse(&self.bytes, Encoding::Implicit, |_| false).0
    }

    pub fn number(&self, tag: Tag) -> Result<u16, Error> {
        let number = self.fields().number(tag).ok_or(Error::Protocol("a command lacks a required field"))?;
        Ok(number as u16)
    }

    pub fn has_data(&self) -> Result<bool, Error> {
        Ok(self.number(tags::COMMAND_DATA_SET_TYPE)? != NO_DATA_SET)
    }
}

/// Either end of an association.
pub(super) struct Link {
    stream: BufReader<Box<dyn Stream>>,
    fragment_bytes: usize,
    unread: VecDeque<PDataValue>,
}

impl Link {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        let fragment_bytes = (MAX_PDU_BYTES - PDV_HEADER_SIZE) as usize;
        Self { stream: BufReader::with_capacity(64 << 10, stream), fragment_bytes, unread: VecDeque::new() }
    }

    /// What Sulcus says of itself when an association is made.
    pub fn user_variables() -> Vec<UserVariableItem> {
        vec![
            UserVariableItem::MaxLength(MAX_PDU_BYTES),
            UserVariableItem::ImplementationClassUID(IMPLEMENTATION_UID.into()),
            UserVariableItem::ImplementationVersionName(IMPLEMENTATION_NAME.into()),
        ]
    }

    /// Keeps to the peer's longest PDU, where 0 means any.
    pub fn respect(&mut self, variables: &[UserVariableItem]) {
        for variable in variables {
            if let &UserVariableItem::MaxLength(length @ 1..MAX_PDU_BYTES) = variable {
                self.fragment_bytes = (length.saturating_sub(PDV_HEADER_SIZE) as usize & !1).max(2);
            }
        }
    }

    pub fn send(&mut self, pdu: &Pdu) -> Result<(), Error> {
        let mut bytes = Vec::new();
        write_pdu(&mut bytes, pdu).map_err(|_| Error::Protocol("it gave a value that cannot be sent back"))?;
        self.stream.get_mut().write_all(&bytes)?;
        Ok(self.stream.get_mut().flush()?)
    }

    pub fn receive(&mut self) -> Result<Pdu, Error> {
        const HEADER_BYTES: usize = PDU_HEADER_SIZE as usize;
        let mut header = [0; HEADER_BYTES];
        self.stream.read_exact(&mut header)?;
        let [kind, _, length @ ..] = header;
        let length = u32::from_be_bytes(length);
        match kind {
            0x15 | 0x16 => return Err(Error::Protocol("it speaks TLS, which is not set here")),
            1..=7 if length <= MAX_PDU_BYTES => {}
            _ => return Err(Error::Protocol("it sent something other than a DICOM PDU of at most 1 MiB")),
        }
        let mut bytes = header.to_vec();
        bytes.resize(HEADER_BYTES + length as usize, 0);
        self.stream.read_exact(&mut bytes[HEADER_BYTES..])?;
        match read_pdu(bytes.as_slice(), MAX_PDU_BYTES, true) {
            Ok(Some(Pdu::AbortRQ { .. })) => Err(Error::Aborted),
            Ok(Some(pdu)) => Ok(pdu),
            _ => Err(Error::Protocol("it sent a malformed PDU")),
        }
    }

    /// Ends the association at once. A peer that is gone needs no telling.
    pub fn abort(&mut self) {
        _ = self.send(&Pdu::AbortRQ { source: AbortRQSource::ServiceUser });
    }

    /// Waits for the peer to close, since closing first could reset the connection before it has read our last PDU.
    pub fn linger(&mut self) {
        _ = self.stream.read(&mut [0]);
    }

    pub fn send_message(&mut self, context: u8, command: Attributes, data: Option<&[u8]>) -> Result<(), Error> {
        let command = command.short(tags::COMMAND_DATA_SET_TYPE, if data.is_some() { 1 } else { NO_DATA_SET });
        self.send_fragments(context, PDataValueType::Command, &command.encode_group(0, Encoding::Implicit))?;
        data.map_or(Ok(()), |data| self.send_fragments(context, PDataValueType::Data, data))
    }

    fn send_fragments(&mut self, context: u8, kind: PDataValueType, bytes: &[u8]) -> Result<(), Error> {
        let mut fragments = bytes.chunks(self.fragment_bytes).peekable();
        while let Some(data) = fragments.next() {
            let (value_type, is_last) = (kind.clone(), fragments.peek().is_none());
            let value = PDataValue { presentation_context_id: context, value_type, is_last, data: data.into() };
            self.send(&Pdu::PData { data: vec![value] })?;
        }
        Ok(())
    }

    /// `None` when the peer asks for release.
    fn next_fragment(&mut self) -> Result<Option<PDataValue>, Error> {
        while self.unread.is_empty() {
            match self.receive()? {
                Pdu::PData { data } => self.unread = data.into(),
                Pdu::ReleaseRQ => return Ok(None),
                _ => return Err(Error::Protocol("it sent a PDU out of turn")),
            }
        }
        Ok(self.unread.pop_front())
    }

    /// The next command, or `None` when the peer asks for release.
    pub fn receive_command(&mut self) -> Result<Option<Command>, Error> {
        let Some(first) = self.next_fragment()? else { return Ok(None) };
        let context = first.presentation_context_id;
        self.unread.push_front(first);
        Ok(Some(Command { context, bytes: self.collect(context, PDataValueType::Command)? }))
    }

    /// A whole command, or a small data set.
    pub fn collect(&mut self, context: u8, kind: PDataValueType) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.receive_fragments(context, kind, MAX_MESSAGE_BYTES as u64, |fragment| bytes.extend(fragment))?;
        Ok(bytes)
    }

    /// Hands on each fragment of a command or data set of at most `limit` bytes.
    pub fn receive_fragments(
        &mut self,
        context: u8,
        kind: PDataValueType,
        mut limit: u64,
        mut take: impl FnMut(&[u8]),
    ) -> Result<(), Error> {
        loop {
            let fragment =
                self.next_fragment()?.filter(|f| f.presentation_context_id == context && f.value_type == kind);
            let fragment = fragment.ok_or(Error::Protocol("it left a message unfinished"))?;
            limit = limit
                .checked_sub(fragment.data.len() as u64)
                .ok_or(Error::Protocol("it sent a message past the size limit"))?;
            take(&fragment.data);
            if fragment.is_last {
                return Ok(());
            }
        }
    }
}

/// A UID without the padding that some peers add.
pub(super) fn unpadded(uid: &str) -> &str {
    uid.trim_end_matches(['\0', ' '])
}
