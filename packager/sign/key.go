package sign

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Key is an unlocked OpenPGP key that signs provenance files.
type Key struct {
	private *packet.PrivateKey
	// since is the time of every signature: the first at which the key was valid.
	since       time.Time
	fingerprint string
}

// LoadKey finds a key in a file of secret keys, by a part of its user ID or the
// end of its fingerprint. It calls passphrase, with the user ID, if the key is locked.
func LoadKey(keyring, name string, passphrase func(user string) ([]byte, error)) (*Key, error) {
	ring, err := readKeyring(keyring)
	if err != nil {
		return nil, err
	}
	entity, err := findKey(ring, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keyring, err)
	}
	user := userID(entity)
	signing, ok := entity.SigningKey(time.Now())
	if !ok {
		return nil, fmt.Errorf("the key of %q has expired, is revoked or may not sign; choose another", user)
	}
	if signing.PrivateKey == nil || signing.PrivateKey.Dummy() {
		return nil, fmt.Errorf("%s has only the public key of %q; make a keyring with `gpg --export-secret-keys`",
			keyring, user)
	}
	if signing.PrivateKey.Encrypted {
		if passphrase == nil {
			return nil, fmt.Errorf("the key of %q needs a passphrase", user)
		}
		secret, err := passphrase(user)
		if err != nil {
			return nil, err
		}
		if signing.PrivateKey.Decrypt(secret) != nil {
			return nil, fmt.Errorf("the passphrase does not unlock the key of %q", user)
		}
	}
	return &Key{
		private:     signing.PrivateKey,
		since:       signing.PublicKey.CreationTime,
		fingerprint: fingerprint(entity),
	}, nil
}

func fingerprint(entity *openpgp.Entity) string {
	return fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint)
}

func userID(entity *openpgp.Entity) string {
	if identity := entity.PrimaryIdentity(); identity != nil {
		return identity.Name
	}
	return fingerprint(entity)
}

func findKey(ring openpgp.EntityList, name string) (*openpgp.Entity, error) {
	var found []*openpgp.Entity
	var users []string
	for _, entity := range ring {
		if _, exact := entity.Identities[name]; exact {
			return entity, nil
		}
		const shortestKeyID = 8
		matches := len(name) >= shortestKeyID && strings.HasSuffix(fingerprint(entity), strings.ToUpper(name))
		for user := range entity.Identities {
			matches = matches || strings.Contains(user, name)
		}
		if matches {
			found = append(found, entity)
		}
		users = append(users, userID(entity))
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("%d keys match %q; name one of %q", len(found), name, users)
	}
	return found[0], nil
}

func readKeyring(path string) (openpgp.EntityList, error) {
	const advice = "GnuPG writes one with `gpg --export` or `gpg --export-secret-keys`"
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("keyring: %w; %s", err, advice)
	}
	read := openpgp.ReadKeyRing
	if start := bytes.Index(data, []byte("-----BEGIN PGP")); start >= 0 {
		read = openpgp.ReadArmoredKeyRing
		data = data[start:]
	}
	ring, err := read(bytes.NewReader(data))
	if err != nil || len(ring) == 0 {
		return nil, fmt.Errorf("%s is not an OpenPGP keyring; %s", path, advice)
	}
	return ring, nil
}

// Fingerprint identifies the key. It is empty for a nil Key.
func (k *Key) Fingerprint() string {
	if k == nil {
		return ""
	}
	return k.fingerprint
}
