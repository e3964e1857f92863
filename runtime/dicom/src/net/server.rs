//! The provider of C-ECHO and C-STORE (PS3.4 annexes A and B).

use std::collections::HashMap;
use std::net::{IpAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use dicom_dictionary_std::{tags, uids};
use dicom_ul::Pdu;
use dicom_ul::pdu::{
    AssociationAC, AssociationRJ, AssociationRJResult, AssociationRJServiceProviderASCEReason as Acse,
    AssociationRJServiceProviderPresentationReason as Presentation, AssociationRJServiceUserReason as User,
    AssociationRJSource as Rejection, AssociationRQ, PDataValueType, PresentationContextProposed,
    PresentationContextResult, PresentationContextResultReason as Outcome,
};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tracing::{debug, warn};

use super::link::{APPLICATION_CONTEXT, C_CANCEL, C_ECHO, C_STORE, Command, Link, RESPONSE, Socket, unpadded};
use super::{AeTitle, Caller, Error, Store, receive};
use crate::limits::MAX_INSTANCE_BYTES;
use crate::pixels::{LOSSLESS_SYNTAXES, LOSSY_SYNTAXES};
use crate::write::attributes::{Attributes, file_start};

/// For the TLS handshake and the association request, and for the peer's closing.
const GREETING: Duration = Duration::from_secs(10);
/// For the next byte within an association.
const IDLE: Duration = Duration::from_secs(300);
/// Connections that have no association yet, from an allowed address and from any other.
const MOST_GREETINGS: usize = 128;
const MOST_STRANGERS: usize = 8;
/// What DCMTK and others call a peer when no title is given.
const ANY_TITLE: &str = "ANY-SCP";

const SUCCESS: u16 = 0;
const CLASS_NOT_SUPPORTED: u16 = 0x0122;
const UNRECOGNISED_OPERATION: u16 = 0x0211;

/// Answers associations, each on a thread of its own.
pub struct Server {
    title: AeTitle,
    allow: Vec<Caller>,
    tls: Option<Arc<ServerConfig>>,
    associations: Places,
    greetings: Places,
    strangers: Places,
}

/// A limited number of places, each free again when its ticket is dropped.
struct Places {
    tickets: Arc<()>,
    limit: usize,
}

impl Places {
    fn new(limit: usize) -> Self {
        Self { tickets: Arc::new(()), limit }
    }

    fn take(&self) -> Option<Arc<()>> {
        Some(self.tickets.clone()).filter(|ticket| Arc::strong_count(ticket) - 1 <= self.limit)
    }
}

/// The SOP class and transfer syntax of each accepted presentation context.
type Contexts = HashMap<u8, (String, String)>;

impl Server {
    /// With an empty `allow`, any title on this machine may call, and nobody else.
    pub fn new(
        title: AeTitle,
        allow: Vec<Caller>,
        tls: Option<Arc<ServerConfig>>,
        max_associations: usize,
    ) -> Arc<Self> {
        let [associations, greetings, strangers] = [max_associations, MOST_GREETINGS, MOST_STRANGERS].map(Places::new);
        Arc::new(Self { title, allow, tls, associations, greetings, strangers })
    }

    /// Takes over a connection. `store` is called once the association is accepted, and dropped when it ends.
    pub fn accept<S: Store>(self: &Arc<Self>, stream: TcpStream, store: impl FnOnce() -> S + Send + 'static) {
        let Ok(address) = stream.peer_addr().map(|peer| peer.ip()) else { return };
        let places = if self.allows(address, None) { &self.greetings } else { &self.strangers };
        let Some(greeting) = places.take() else {
            return debug!(%address, code = "too_many_connections", "Closed a DICOM connection.");
        };
        let server = self.clone();
        let conversation = move || match server.converse(stream, address, greeting, store) {
            Ok(()) => {}
            Err(error @ Error::Rejected(_)) => {
                warn!(%address, code = "association_rejected", "Turned a caller away: {error}.")
            }
            Err(error) => warn!(%address, code = "association_failed", "An association ended early: {error}."),
        };
        if let Err(error) = std::thread::Builder::new().name("association".into()).spawn(conversation) {
            warn!(%address, code = "too_many_connections", "Closed a DICOM connection: {error}.");
        }
    }

    fn allows(&self, address: IpAddr, title: Option<&str>) -> bool {
        let listed = |caller: &Caller| caller.is_at(address) && title.is_none_or(|title| caller.is_called(title));
        if self.allow.is_empty() { address.to_canonical().is_loopback() } else { self.allow.iter().any(listed) }
    }

    fn converse<S: Store>(
        &self,
        stream: TcpStream,
        address: IpAddr,
        greeting: Arc<()>,
        store: impl FnOnce() -> S,
    ) -> Result<(), Error> {
        stream.set_nonblocking(false)?;
        let control = stream.try_clone()?;
        let socket = Socket::new(stream, GREETING)?;
        // A load balancer's probe connects and says nothing.
        if !matches!(control.peek(&mut [0]), Ok(1)) {
            return Ok(());
        }
        let mut link = Link::new(match &self.tls {
            None => Box::new(socket),
            Some(tls) => {
                Box::new(StreamOwned::new(ServerConnection::new(tls.clone()).map_err(std::io::Error::other)?, socket))
            }
        });
        let outcome = (|| {
            let Pdu::AssociationRQ(request) = link.receive()? else {
                return Err(Error::Protocol("it did not ask for an association"));
            };
            let place = self.admit(&request, address).map_err(|(result, source)| {
                let error = Error::Rejected(format!(
                    "{source}, for {:?} calling {:?}",
                    request.calling_ae_title, request.called_ae_title
                ));
                _ = link.send(&Pdu::AssociationRJ(AssociationRJ { result, source }));
                error
            })?;
            let contexts = negotiate(&mut link, request)?;
            control.set_read_timeout(Some(IDLE))?;
            drop(greeting);

            let store = store();
            while let Some(command) = link.receive_command()? {
                answer(&mut link, &command, &contexts, &store)?;
            }
            drop((store, place));
            link.send(&Pdu::ReleaseRP)
        })();
        control.set_read_timeout(Some(GREETING / 10))?;
        match outcome {
            Ok(()) | Err(Error::Rejected(_)) => link.linger(),
            Err(Error::Aborted) => {}
            Err(_) => link.abort(),
        }
        outcome
    }

    fn admit(&self, request: &AssociationRQ, address: IpAddr) -> Result<Arc<()>, (AssociationRJResult, Rejection)> {
        let never = |source| Err((AssociationRJResult::Permanent, source));
        if request.protocol_version & 1 == 0 {
            return never(Rejection::ServiceProviderASCE(Acse::ProtocolVersionNotSupported));
        }
        if unpadded(&request.application_context_name) != APPLICATION_CONTEXT {
            return never(Rejection::ServiceUser(User::ApplicationContextNameNotSupported));
        }
        if !self.allows(address, Some(unpadded(&request.calling_ae_title))) {
            return never(Rejection::ServiceUser(User::CallingAETitleNotRecognized));
        }
        if ![&self.title.to_string(), ANY_TITLE].contains(&unpadded(&request.called_ae_title)) {
            return never(Rejection::ServiceUser(User::CalledAETitleNotRecognized));
        }
        let busy = Rejection::ServiceProviderPresentation(Presentation::LocalLimitExceeded);
        self.associations.take().ok_or((AssociationRJResult::Transient, busy))
    }
}

fn negotiate(link: &mut Link, request: AssociationRQ) -> Result<Contexts, Error> {
    let (mut accepted, mut results) = (Contexts::new(), Vec::new());
    for proposal in &request.presentation_contexts {
        let (reason, syntax) = match choose_syntax(proposal) {
            Ok(syntax) => {
                accepted.insert(proposal.id, (unpadded(&proposal.abstract_syntax).into(), syntax.into()));
                (Outcome::Acceptance, syntax)
            }
            Err(reason) => (reason, uids::IMPLICIT_VR_LITTLE_ENDIAN),
        };
        results.push(PresentationContextResult { id: proposal.id, reason, transfer_syntax: syntax.into() });
    }
    link.respect(&request.user_variables);
    link.send(&Pdu::AssociationAC(AssociationAC {
        protocol_version: 1,
        calling_ae_title: request.calling_ae_title,
        called_ae_title: request.called_ae_title,
        application_context_name: APPLICATION_CONTEXT.into(),
        presentation_contexts: results,
        user_variables: Link::user_variables(),
    }))?;
    Ok(accepted)
}

/// Every storage class is taken, so that a whole study can be routed here. MR is taken only in a syntax that
/// Sulcus decodes, which makes a sender convert any other, and lossy only if nothing else is offered.
fn choose_syntax(proposal: &PresentationContextProposed) -> Result<&str, Outcome> {
    const STANDARD: &str = "1.2.840.10008.";
    const STORAGE: [&str; 2] = ["1.2.840.10008.5.1.4.1.1.", "1.2.840.10008.5.1.4.34.7"];
    const MR: [&str; 3] =
        [uids::MR_IMAGE_STORAGE, uids::ENHANCED_MR_IMAGE_STORAGE, uids::LEGACY_CONVERTED_ENHANCED_MR_IMAGE_STORAGE];
    let class = unpadded(&proposal.abstract_syntax);
    if class != uids::VERIFICATION && class.starts_with(STANDARD) && !STORAGE.iter().any(|root| class.starts_with(root))
    {
        return Err(Outcome::AbstractSyntaxNotSupported);
    }
    let offered = || proposal.transfer_syntaxes.iter().map(|uid| unpadded(uid));
    let encapsulated =
        || offered().find(|uid| uid.starts_with("1.2.840.10008.1.2.4.") && uid.len() <= 64 && !MR.contains(&class));
    (offered().find(|uid| LOSSLESS_SYNTAXES.contains(uid)))
        .or_else(|| offered().find(|uid| LOSSY_SYNTAXES.contains(uid)))
        .or_else(encapsulated)
        .ok_or(Outcome::TransferSyntaxesNotSupported)
}

fn answer(link: &mut Link, command: &Command, contexts: &Contexts, store: &impl Store) -> Result<(), Error> {
    let (context_class, syntax) =
        contexts.get(&command.context).ok_or(Error::Protocol("it used a context that was not accepted"))?;
    let (operation, has_data) = (command.number(tags::COMMAND_FIELD)?, command.has_data()?);
    let [class, instance] =
        [tags::AFFECTED_SOP_CLASS_UID, tags::AFFECTED_SOP_INSTANCE_UID].map(|tag| command.fields().ascii(tag));
    let mut read_data = |take: &mut dyn FnMut(&[u8])| {
        link.receive_fragments(command.context, PDataValueType::Data, 2 * MAX_INSTANCE_BYTES, take)
    };
    let status = match operation {
        C_CANCEL => return Ok(()),
        C_ECHO if !has_data => SUCCESS,
        C_STORE if has_data && class == *context_class && class != uids::VERIFICATION => {
            let fill = |write: &mut dyn FnMut(&[u8])| {
                write(&file_start(&class, &instance, syntax));
                read_data(write)
            };
            let refusal =
                receive(store, fill, |found| [class.as_str(), ""].contains(&found.sop_class_uid.as_str()))?.refusal;
            refusal
                .inspect(|refusal| warn!(code = refusal.code(), "Refused an instance. {refusal}"))
                .map_or(SUCCESS, |refusal| refusal.status())
        }
        _ => {
            if has_data {
                read_data(&mut |_| {})?;
            }
            if operation == C_STORE { CLASS_NOT_SUPPORTED } else { UNRECOGNISED_OPERATION }
        }
    };
    let mut response = Attributes::new()
        .with(tags::AFFECTED_SOP_CLASS_UID, class)
        .short(tags::COMMAND_FIELD, operation | RESPONSE)
        .short(tags::MESSAGE_ID_BEING_RESPONDED_TO, command.number(tags::MESSAGE_ID)?)
        .short(tags::STATUS, status);
    if operation == C_STORE {
        response = response.with(tags::AFFECTED_SOP_INSTANCE_UID, instance);
    }
    link.send_message(command.context, response, None)
}
