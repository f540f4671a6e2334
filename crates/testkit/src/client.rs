//! Plain HTTP/1.1 requests, whose replies the caller reads.

use std::io::{self, Write};
use std::net::TcpStream;

pub(crate) fn host_and_path(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix("http://").expect("a plain address");
    rest.split_at(rest.find('/').unwrap_or(rest.len()))
}

pub(crate) fn send<'a>(
    host: &str,
    method: &str,
    path: &str,
    headers: impl Iterator<Item = (&'a str, &'a str)>,
    body: &[u8],
) -> io::Result<TcpStream> {
    let headers: String = headers
        .filter(|(name, _)| !matches!(*name, "host" | "content-length"))
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let length = body.len();
    let head = format!(
        "{method} {path} HTTP/1.1\r\nhost: {host}\r\n{headers}content-length: {length}\r\n\r\n"
    );
    let mut stream = TcpStream::connect(host)?;
    stream.write_all(&[head.as_bytes(), body].concat())?;
    Ok(stream)
}
