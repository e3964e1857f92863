//! The server and client against each other. DCMTK and Orthanc test them in `tests/programs/pacs`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use tempfile::NamedTempFile;

use super::*;
use crate::net::multipart::{self, Parts};
use crate::net::{Client, Error, Refusal, Server, Store, receive};

/// Keeps the content of files, or plays a full disk.
#[derive(Clone, Default)]
pub(super) struct Shelf {
    files: Arc<Mutex<Vec<Vec<u8>>>>,
    full: bool,
}

impl Store for Shelf {
    fn create(&self) -> Result<NamedTempFile, Refusal> {
        let (file, path) = NamedTempFile::new()?.into_parts();
        Ok(NamedTempFile::from_parts(if self.full { fs::File::create("/dev/full")? } else { file }, path))
    }

    fn keep(&self, file: NamedTempFile) -> Result<(), Refusal> {
        self.files.lock().unwrap().push(fs::read(file)?);
        Ok(())
    }
}

pub(super) fn serve(allow: &[&str], associations: usize, shelf: &Shelf) -> u16 {
    let allow = allow.iter().map(|caller| caller.parse().unwrap()).collect();
    let server = Server::new("SULCUS".parse().unwrap(), allow, None, associations);
    let (listener, shelf) = (TcpListener::bind("127.0.0.1:0").unwrap(), shelf.clone());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (stream, shelf) in listener.incoming().zip(std::iter::repeat(shelf)) {
            server.accept(stream.unwrap(), move || shelf);
        }
    });
    port
}

pub(super) fn client(title: &str, called: &str, port: u16) -> Client {
    let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_root_certificates(rustls::RootCertStore::empty());
    let tls = tls.with_no_client_auth();
    Client {
        title: title.parse().unwrap(),
        remote: format!("{called}@127.0.0.1:{port}").parse().unwrap(),
        tls: tls.into(),
    }
}

/// What a client sends to store one slice, from its association request to its release.
pub(super) fn recorded_conversation(port: u16) -> Vec<u8> {
    let tap = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = client("PACS", "SULCUS", tap.local_addr().unwrap().port());
    std::thread::scope(|scope| {
        scope.spawn(|| client.store(&[slice(0).file()]).unwrap());
        let (mut near, mut far) = (tap.accept().unwrap().0, TcpStream::connect(("127.0.0.1", port)).unwrap());
        let (mut back, mut answers) = (near.try_clone().unwrap(), far.try_clone().unwrap());
        scope.spawn(move || std::io::copy(&mut answers, &mut back));
        let (mut sent, mut buffer) = (Vec::new(), [0; 4096]);
        while let Ok(count @ 1..) = near.read(&mut buffer) {
            far.write_all(&buffer[..count]).unwrap();
            sent.extend(&buffer[..count]);
        }
        _ = far.shutdown(std::net::Shutdown::Both);
        sent
    })
}

#[test]
fn an_instance_is_stored_as_it_was_sent_and_our_own_objects_are_dropped() {
    let shelf = Shelf::default();
    let client = client("PACS", "SULCUS", serve(&[], 4, &shelf));
    let large = slice(0).typed(Tag(0x0029, 0x1010), VR::OB, vec![7; 3 << 20]);
    client.store(&[large.file()]).unwrap();
    client.store(&objects::sample()).unwrap();
    let files = shelf.files.lock().unwrap();
    assert!(files.len() == 1 && files[0].ends_with(&large.encode(Encoding::Explicit)));
}

#[test]
fn a_full_disk_answers_out_of_resources() {
    let client = client("PACS", "SULCUS", serve(&[], 4, &Shelf { full: true, ..Shelf::default() }));
    assert!(matches!(client.store(&[slice(0).file()]), Err(Error::Status(0xa700))));
}

#[test]
fn only_listed_callers_are_let_in() {
    let port = serve(&["PACS@127.0.0.0/8", "*@192.0.2.1", "OTHER@192.0.2.0/24"], 4, &Shelf::default());
    client("PACS", "SULCUS", port).echo().unwrap();
    for (title, called) in [("OTHER", "SULCUS"), ("pacs", "SULCUS"), ("PACS", "SOMEONE")] {
        assert!(matches!(client(title, called, port).echo(), Err(Error::Rejected(_))), "{title} {called}");
    }
}

#[test]
fn an_association_past_the_limit_is_told_to_try_later() {
    let conversation = recorded_conversation(serve(&[], 4, &Shelf::default()));
    let request = &conversation[..6 + u32::from_be_bytes(*conversation[2..].first_chunk().unwrap()) as usize];
    let port = serve(&[], 2, &Shelf::default());
    let associate = || {
        let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), [0; 10]);
        stream.write_all(request).unwrap();
        stream.read_exact(&mut answer).unwrap();
        (stream, answer)
    };
    let open = [associate(), associate()];
    assert_eq!(open.each_ref().map(|(_, answer)| answer[0]), [2, 2]);
    // A-ASSOCIATE-RJ: transient, from the presentation layer, local limit exceeded.
    assert_eq!(associate().1, [3, 0, 0, 0, 0, 4, 0, 2, 3, 2]);
}

#[test]
fn what_is_not_a_whole_instance_is_refused() {
    let (shelf, file) = (Shelf::default(), slice(0).file());
    for bytes in [&file[..file.len() - 1], &file[..file.len() - 36], &file[..200], b"text"] {
        let fill = |write: &mut dyn FnMut(&[u8])| {
            write(bytes);
            Ok::<_, ()>(())
        };
        assert_eq!(receive(&shelf, fill, |_| true).unwrap().refusal, Some(Refusal::CannotUnderstand));
    }
    assert!(shelf.files.lock().unwrap().is_empty());
}

pub(super) fn parts_of(body: &[u8], boundary: &str) -> std::io::Result<Vec<Vec<u8>>> {
    let (mut parts, mut all) = (Parts::new(body, boundary)?, Vec::new());
    while parts.advance()? {
        let mut content = Vec::new();
        parts.content(&mut |piece| content.extend(piece))?;
        all.push(content);
    }
    Ok(all)
}

#[test]
fn a_multipart_body_can_have_a_preamble_padding_and_no_part_headers() {
    let body = b"preamble\r\n--b \r\n\r\none\r\n--b\r\nContent-Type: application/dicom\r\n\r\n\r\ntwo\r\n--b--";
    assert_eq!(parts_of(body, "b").unwrap(), [&b"one"[..], b"\r\ntwo"]);
    assert!(parts_of(&body[..body.len() - 3], "b").is_err());
    assert_eq!(multipart::parameter("multipart/related;type=\"a/b\"; Boundary=\"x=y\"", "boundary"), Some("x=y"));
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn parts_come_back_whole_wherever_a_read_ends(sizes in prop::collection::vec(prop_oneof![0..9_usize, 261_900..262_200_usize], 1..4)) {
        let files: Vec<Vec<u8>> = sizes.iter().map(|&size| b"\r\n--".iter().copied().cycle().take(size).collect()).collect();
        let (content_type, body) = multipart::encode(&files);
        prop_assert!(parts_of(&body, multipart::parameter(&content_type, "boundary").unwrap()).unwrap() == files);
    }
}
