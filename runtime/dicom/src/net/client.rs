//! The user of C-ECHO, C-STORE, C-FIND and C-MOVE (PS3.4 annexes A to C).

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use dicom_dictionary_std::{tags, uids};
use dicom_ul::Pdu;
use dicom_ul::pdu::{AssociationRQ, PDataValueType, PresentationContextProposed, PresentationContextResultReason};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::link::{APPLICATION_CONTEXT, C_CANCEL, C_ECHO, C_FIND, C_MOVE, C_STORE, Link, RESPONSE, Socket, unpadded};
use super::{AeTitle, Error, Match, Query, Remote};
use crate::read::dataset::{DataSet, Encoding};
use crate::write::attributes::Attributes;

const CONNECTING: Duration = Duration::from_secs(10);
const ANSWERING: Duration = Duration::from_secs(60);
/// An archive may have to fetch a series from tape before it says anything.
const MOVING: Duration = Duration::from_secs(900);

const MEDIUM_PRIORITY: u16 = 0;
const PENDING: [u16; 2] = [0xff00, 0xff01];
const CANCELLED: u16 = 0xfe00;

/// Calls one peer, with an association for each operation.
#[derive(Clone)]
pub struct Client {
    /// The title to call from.
    pub title: AeTitle,
    /// Whom to call.
    pub remote: Remote,
    /// Used if the remote asks for TLS.
    pub tls: Arc<ClientConfig>,
}

impl Client {
    /// C-ECHO.
    pub fn echo(&self) -> Result<(), Error> {
        let mut association = self.associate(&[uids::VERIFICATION], ANSWERING)?;
        association.request(uids::VERIFICATION, C_ECHO, Attributes::new(), None)?;
        succeeded(association.response(C_ECHO)?.0)
    }

    /// C-STORE of files that Sulcus wrote. A class that the peer refuses does not hold back the other files.
    pub fn store(&self, files: &[Vec<u8>]) -> Result<(), Error> {
        let objects: Vec<_> = files.iter().map(|file| own_object(file)).collect::<Result<_, _>>()?;
        let classes: Vec<_> = objects.iter().map(|object| object.ascii(tags::SOP_CLASS_UID)).collect();
        let mut association = self.associate(&classes.iter().map(String::as_str).collect::<Vec<_>>(), ANSWERING)?;
        let mut outcome = Ok(());
        for (object, class) in objects.iter().zip(&classes) {
            let command = Attributes::new().with(tags::AFFECTED_SOP_INSTANCE_UID, object.ascii(tags::SOP_INSTANCE_UID));
            let sent = association.request(class, C_STORE, command, Some(Attributes::copy_of(object)));
            outcome = match sent.and_then(|()| association.response(C_STORE)) {
                // A warning says that the object was stored with changes.
                Ok((0x0001 | 0x0107 | 0x0116 | 0xb000..=0xbfff, _)) => outcome,
                Ok((status, _)) => outcome.and(succeeded(status)),
                Err(error) if error.is_about_one_object() => outcome.and(Err(error)),
                Err(error) => return Err(error),
            };
        }
        outcome
    }

    /// C-FIND in the study root, cancelled once `limit` matches have come.
    pub fn find(&self, query: &Query, limit: usize) -> Result<Vec<Match>, Error> {
        const CLASS: &str = uids::STUDY_ROOT_QUERY_RETRIEVE_INFORMATION_MODEL_FIND;
        let mut association = self.associate(&[CLASS], ANSWERING)?;
        association.request(CLASS, C_FIND, Attributes::new(), Some(query.identifier(true)))?;
        let mut matches = Vec::new();
        loop {
            match association.response(C_FIND)? {
                (status, found) if PENDING.contains(&status) => {
                    if matches.len() < limit {
                        matches.push(found.ok_or(Error::Protocol("a match has no identifier"))?);
                        if matches.len() == limit {
                            association.cancel(CLASS)?;
                        }
                    }
                }
                _ if matches.len() == limit => return Ok(matches),
                (CANCELLED, _) => return Err(Error::Status(CANCELLED)),
                (status, _) => return succeeded(status).map(|()| matches),
            }
        }
    }

    /// C-MOVE in the study root to this client's own title. It succeeds only if every instance was stored.
    pub fn retrieve(&self, query: &Query) -> Result<(), Error> {
        const CLASS: &str = uids::STUDY_ROOT_QUERY_RETRIEVE_INFORMATION_MODEL_MOVE;
        let mut association = self.associate(&[CLASS], MOVING)?;
        let command = Attributes::new().with(tags::MOVE_DESTINATION, self.title.to_string());
        association.request(CLASS, C_MOVE, command, Some(query.identifier(false)))?;
        loop {
            let (status, _) = association.response(C_MOVE)?;
            if !PENDING.contains(&status) {
                return succeeded(status);
            }
        }
    }

    fn connect(&self, patience: Duration) -> io::Result<Link> {
        let Remote { host, port, tls, .. } = &self.remote;
        let mut stream = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (host.as_str(), *port).to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, CONNECTING));
        }
        let socket = Socket::new(stream?, patience)?;
        if !tls {
            return Ok(Link::new(Box::new(socket)));
        }
        let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
        let connection = ClientConnection::new(self.tls.clone(), name).map_err(io::Error::other)?;
        Ok(Link::new(Box::new(StreamOwned::new(connection, socket))))
    }

    fn associate(&self, classes: &[&str], patience: Duration) -> Result<Association, Error> {
        let syntaxes = [uids::EXPLICIT_VR_LITTLE_ENDIAN, uids::IMPLICIT_VR_LITTLE_ENDIAN];
        let numbered = || (1..=u8::MAX).step_by(2).zip(classes);
        let proposals = numbered().map(|(id, &class)| PresentationContextProposed {
            id,
            abstract_syntax: class.into(),
            transfer_syntaxes: syntaxes.map(String::from).into(),
        });
        let mut link = self.connect(patience)?;
        link.send(&Pdu::AssociationRQ(AssociationRQ {
            protocol_version: 1,
            calling_ae_title: self.title.to_string(),
            called_ae_title: self.remote.title.to_string(),
            application_context_name: APPLICATION_CONTEXT.into(),
            presentation_contexts: proposals.collect(),
            user_variables: Link::user_variables(),
        }))?;
        let acceptance = match link.receive()? {
            Pdu::AssociationAC(acceptance) => acceptance,
            Pdu::AssociationRJ(rejection) => return Err(Error::Rejected(rejection.source.to_string())),
            _ => return Err(Error::Protocol("it did not answer the association request")),
        };
        link.respect(&acceptance.user_variables);
        let accepted = numbered().filter_map(|(id, &class)| {
            let mut results = acceptance.presentation_contexts.iter();
            let result = results
                .find(|result| result.id == id && result.reason == PresentationContextResultReason::Acceptance)?;
            let index = syntaxes.iter().position(|&syntax| syntax == unpadded(&result.transfer_syntax))?;
            Some((class.to_owned(), id, [Encoding::Explicit, Encoding::Implicit][index]))
        });
        Ok(Association { link, contexts: accepted.collect(), message_id: 0, in_operation: false })
    }
}

fn succeeded(status: u16) -> Result<(), Error> {
    if status == 0 { Ok(()) } else { Err(Error::Status(status)) }
}

/// The data set of a file that Sulcus wrote.
fn own_object(file: &[u8]) -> Result<DataSet<'_>, crate::Error> {
    let (mut all, stop) = DataSet::parse(file.get(132..).unwrap_or_default(), Encoding::Explicit, |_| false);
    all.elements.retain(|element| element.tag.group() != 2);
    if stop == crate::read::dataset::Stop::End && all.get(tags::SOP_CLASS_UID).is_some() {
        Ok(all)
    } else {
        Err(crate::Error::Truncated)
    }
}

/// Released when dropped, or aborted if an operation was left unfinished.
struct Association {
    link: Link,
    contexts: Vec<(String, u8, Encoding)>,
    message_id: u16,
    in_operation: bool,
}

impl Association {
    fn context(&self, class: &str) -> Result<(u8, Encoding), Error> {
        let context = self.contexts.iter().find(|(accepted, ..)| accepted == class);
        context.map(|&(_, id, encoding)| (id, encoding)).ok_or_else(|| Error::Unsupported(class.into()))
    }

    fn request(
        &mut self,
        class: &str,
        operation: u16,
        command: Attributes,
        data: Option<Attributes>,
    ) -> Result<(), Error> {
        let (context, encoding) = self.context(class)?;
        (self.message_id, self.in_operation) = (self.message_id + 1, true);
        let command = if operation == C_ECHO { command } else { command.short(tags::PRIORITY, MEDIUM_PRIORITY) };
        let command = command
            .with(tags::AFFECTED_SOP_CLASS_UID, class)
            .short(tags::COMMAND_FIELD, operation)
            .short(tags::MESSAGE_ID, self.message_id);
        self.link.send_message(context, command, data.map(|data| data.encode(encoding)).as_deref())
    }

    fn cancel(&mut self, class: &str) -> Result<(), Error> {
        let command = Attributes::new().short(tags::COMMAND_FIELD, C_CANCEL);
        let command = command.short(tags::MESSAGE_ID_BEING_RESPONDED_TO, self.message_id);
        self.link.send_message(self.context(class)?.0, command, None)
    }

    /// The next response's status, and its identifier if it has one.
    fn response(&mut self, operation: u16) -> Result<(u16, Option<Match>), Error> {
        let command = self.link.receive_command()?.ok_or(Error::Protocol("it left a request unanswered"))?;
        let answers = (command.number(tags::COMMAND_FIELD)?, command.number(tags::MESSAGE_ID_BEING_RESPONDED_TO)?);
        if answers != (operation | RESPONSE, self.message_id) {
            return Err(Error::Protocol("it answered another request"));
        }
        let data = command.has_data()?.then(|| self.link.collect(command.context, PDataValueType::Data)).transpose()?;
        let status = command.number(tags::STATUS)?;
        self.in_operation = PENDING.contains(&status);
        Ok((status, data.map(Match::from_encoded)))
    }
}

impl Drop for Association {
    fn drop(&mut self) {
        if self.in_operation {
            self.link.abort();
        } else if self.link.send(&Pdu::ReleaseRQ).is_ok() {
            _ = self.link.receive();
        }
    }
}
