//! What the file commands hide, and what they read under a key.

use std::fs;

use serde_json::json;

use crate::*;

const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

fn output(args: &[&str], input: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    fs::write(&path, input).unwrap();
    let output = command(args).arg(path).output().unwrap();
    assert!(output.status.success(), "{args:?}: {output:?}");
    output.stdout
}

#[test]
fn each_view_hides_or_shows_a_password_as_its_flags_say() {
    let json = piped(&["decode", "-", "--json"], recorded("a.hex", &[])).out;
    let text =
        piped(&["encode", "-"], json.replace("Name=Player", "Name=Player?Password=hunter2")).out;
    for (views, hiding, showing) in [
        (
            &[&["decode"][..], &["decode", "--json"], &["decode", "--brief"]][..],
            &["--redact"][..],
            &[][..],
        ),
        (
            &[&["explain"], &["explain", "--json"], &["annotate", "-o", "-"]],
            &[],
            &["--show-secrets"],
        ),
        (&[&["explain"], &["annotate", "-o", "-"]], &["--redact"], &["--show-secrets"]),
    ] {
        for view in views {
            let says = |flags: &[&str], part: &str| {
                let out = output(&[view, flags].concat(), &text);
                // Without --redact, annotate copies the frames, in which a string ends with a zero.
                String::from_utf8_lossy(&out).replace("hunter2\0", "").contains(part)
            };
            assert!(says(hiding, "Password=*******") && !says(hiding, "hunter2"), "{view:?}");
            assert!(says(showing, "Password=hunter2"), "{view:?}");
        }
    }
}

#[test]
fn every_reader_takes_a_key_and_none_shows_it() {
    let mut rows =
        piped(&["decode", "-", "--json"], recorded("a.hex", &["--engine", "5.3,handler-bits=8"]))
            .rows();
    for (number, row) in rows.iter_mut().enumerate().skip(5) {
        row["encryption"] =
            json!({ "cipher": "gcm-bytes", "iv": format!("{number:02x}").repeat(12) });
    }
    let text = piped(&["encode", "-", "--key", KEY], Value::from(rows).to_string()).out;
    assert!(!piped(&["decode", "-"], &text).out.contains("Player"));

    let folder = tempfile::tempdir().unwrap();
    let key_file = folder.path().join("key");
    fs::write(&key_file, format!("\u{feff}\r\n{}\r\n\r\n", KEY.to_uppercase())).unwrap();
    for view in [
        &["decode"][..],
        &["decode", "--json"],
        &["decode", "--brief"],
        &["explain"],
        &["annotate", "-o", "-"],
    ] {
        let out = output(&[view, &["--key-file", key_file.to_str().unwrap()]].concat(), &text);
        let out = String::from_utf8_lossy(&out).to_lowercase();
        assert!(out.contains("name=player") && !out.contains(&KEY[2..18]), "{view:?}");
    }

    let wrong = KEY.replace("1f", "ff");
    let json = piped(&["decode", "-", "--json", "--key", KEY], &text).out;
    for (args, input, code, said) in [
        (&["decode", "-", "--key", &wrong][..], &text, 1, "wrong key"),
        (&["explain", "-", "--key", &wrong], &text, 1, "wrong key"),
        (&["encode", "-", "--key", &wrong], &json, 2, "wrong key"),
        (&["decode", KEY], &text, 2, "--key"),
    ] {
        let ran = piped(args, input);
        assert!(ran.code == code && ran.err.contains(said), "{args:?}: {ran:?}");
        assert!(!(ran.out + &ran.err).contains(&KEY[2..18]), "{args:?}");
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_encrypted_logins_from_the_field_are_read_and_encode_again() {
    for cipher in ["gcm", "ecb"] {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/captures/cases");
        let path = format!("{folder}/aes-{cipher}-login.pcap");
        let report = &run(&["explain", &path, "--json", "--key", KEY]).rows()[0];
        assert_eq!(
            [&report["verdict"], &report["player"]["name"], &report["cipher"]],
            ["joined", "Ann", cipher]
        );
        assert!(report["chart"].to_string().contains("/Game/Maps/Town"));

        let opened = run(&["decode", &path, "--json", "--verify", "--key", KEY]);
        assert!(opened.code == 0 && !opened.out.contains("opaque"), "{opened:?}");
        let sent = piped(&["encode", "-"], run(&["decode", &path, "--json"]).out).out;
        assert_eq!(piped(&["encode", "-", "--key", KEY], opened.out).out, sent);
    }
}
