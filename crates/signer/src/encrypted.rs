//! Keys that are encrypted with a passphrase, as PKCS#8 with PBES2.

use pinproof_core::encoding::pem_block;
use pkcs8::pkcs5::pbes2::Kdf;
use pkcs8::{Document, EncryptedPrivateKeyInfoRef, LineEnding};
use zeroize::Zeroizing;

use crate::Problem;

// The file says how much work its passphrase takes, so a damaged one could ask for any amount.
const MAX_ITERATIONS: u32 = 10_000_000;
const MAX_SCRYPT_BYTES: u128 = 1 << 30;

const ADVICE: &str = "`openssl pkcs8 -topk8 -v2 aes-256-cbc` writes one that can be read";

/// `file`, decrypted if it is encrypted.
pub fn decrypt_if_needed(
    file: Zeroizing<Vec<u8>>,
    passphrase: impl FnOnce() -> Result<Zeroizing<String>, Problem>,
) -> Result<Zeroizing<Vec<u8>>, Problem> {
    let Ok(block) = pem_block(&file, &["ENCRYPTED PRIVATE KEY"]) else {
        let is_legacy =
            pem_block(&file, &["EC PRIVATE KEY"]).is_ok_and(|pem| pem.contains("DEK-Info"));
        if is_legacy {
            return Err(Problem::invalid_key(format!(
                "it is encrypted in OpenSSL's old form; {ADVICE}"
            )));
        }
        return Ok(file);
    };
    let unreadable = || {
        Problem::invalid_key(format!(
            "it is damaged, or is not encrypted with AES and PBES2; {ADVICE}"
        ))
    };
    let (_, der) = Document::from_pem(&block).map_err(|_| unreadable())?;
    let key = EncryptedPrivateKeyInfoRef::try_from(der.as_bytes()).map_err(|_| unreadable())?;
    check_cost(&key.encryption_algorithm.pbes2().ok_or_else(unreadable)?.kdf)?;
    let plain = match key.decrypt(passphrase()?.as_bytes()) {
        Ok(plain) => plain,
        Err(pkcs8::Error::EncryptedPrivateKey(pkcs8::pkcs5::Error::UnsupportedAlgorithm {
            ..
        })) => {
            return Err(Problem::invalid_key(format!(
                "it is encrypted with an algorithm that is too old; {ADVICE}"
            )));
        }
        Err(_) => return Err(Problem::WrongPassphrase),
    };
    let pem = plain.to_pem("PRIVATE KEY", LineEnding::LF).map_err(|_| unreadable())?;
    Ok(Zeroizing::new(pem.as_bytes().into()))
}

fn check_cost(kdf: &Kdf) -> Result<(), Problem> {
    if let Some(pbkdf2) = kdf.pbkdf2() {
        let count = pbkdf2.iteration_count;
        if count > MAX_ITERATIONS {
            return Err(Problem::invalid_key(format!(
                "it asks for {count} iterations, and the limit is {MAX_ITERATIONS}"
            )));
        }
    }
    if let Some(scrypt) = kdf.scrypt() {
        let blocks = u128::from(scrypt.block_size) * u128::from(scrypt.parallelization);
        let bytes = 128 * u128::from(scrypt.cost_parameter) * blocks;
        if bytes > MAX_SCRYPT_BYTES {
            return Err(Problem::invalid_key(format!(
                "it asks scrypt for {bytes} bytes, and the limit is 1 GiB"
            )));
        }
    }
    Ok(())
}
