//! Telling an echo, which operators run to test a forwarded port, from a silent server.

/// How many initial packets are kept. They differ in their send count and padding.
const KEPT: usize = 16;

/// The initial packets that a client has sent.
#[derive(Default)]
pub struct EchoDetector(Vec<Box<[u8]>>);

impl EchoDetector {
    pub fn remember(&mut self, sent: &[u8]) {
        if self.0.len() == KEPT {
            self.0.remove(0);
        }
        self.0.push(sent.into());
    }

    /// Whether a reply holds one of them. Some echoes add a greeting or a newline.
    pub fn is_echo(&self, reply: &[u8]) -> bool {
        self.0.iter().any(|sent| reply.windows(sent.len()).any(|part| *part == **sent))
    }
}
