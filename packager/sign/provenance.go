package sign

import (
	"bytes"
	"crypto"
	"errors"
	"fmt"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/versions"
	"github.com/crdsplit/crdsplit/oci"
)

// A provenance is a clear-signed message: the chart's metadata, this separator,
// and the sums. Helm's own code for it takes only paths, and reads the clock.
const separator = "\n...\n"

type sums struct {
	Files map[string]string `json:"files"`
}

// Provenance returns a chart's .prov file. It is dated at the key's creation
// and has no salt, so an RSA or Ed25519 key always gives the same bytes.
func (k *Key) Provenance(metadata *chart.Metadata, archive []byte) ([]byte, error) {
	head, err := yaml.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	tail, err := yaml.Marshal(sumsOf(metadata, archive))
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	signed, err := clearsign.Encode(&out, k.private, &packet.Config{
		DefaultHash:                           crypto.SHA512,
		Time:                                  func() time.Time { return k.since },
		NonDeterministicSignaturesViaNotation: new(false),
	})
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(signed, "%s%s%s", head, separator, tail)
	if err := errors.Join(err, signed.Close()); err != nil {
		return nil, fmt.Errorf("signing %s: %w", metadata.Name, err)
	}
	return out.Bytes(), nil
}

// sumsOf lists an archive under each name that Helm may look for. Helm names a download after the
// tag or the version that it was asked for, and "v1.2.3" is also tagged "1.2.3".
func sumsOf(metadata *chart.Metadata, archive []byte) sums {
	sum := digest.FromBytes(archive).String()
	files := map[string]string{}
	for _, version := range append(oci.Tags(metadata.Version), metadata.Version, versions.Strict(metadata.Version)) {
		files[metadata.Name+"-"+version+".tgz"] = sum
	}
	return sums{Files: files}
}

// checkProvenance accepts the digest under any file name: it binds the chart's
// name and version, which are inside the archive.
func checkProvenance(ring openpgp.EntityList, provenance []byte, archiveDigest string) error {
	block, _ := clearsign.Decode(bytes.TrimPrefix(provenance, []byte("\ufeff")))
	if block == nil {
		return errors.New("its provenance file is not a signed message")
	}
	_, err := block.VerifySignature(ring, nil)
	if errors.Is(err, pgperrors.ErrUnknownIssuer) {
		return errors.New("no key in the keyring signed it; if you trust its publisher, add their key")
	}
	if err != nil {
		return fmt.Errorf("its signature does not hold: %w", err)
	}
	var signed sums
	parts := bytes.Split(block.Plaintext, []byte(separator))
	if len(parts) < 2 || yaml.Unmarshal(parts[1], &signed) != nil {
		return errors.New("its provenance file lists no digests")
	}
	for _, sum := range signed.Files {
		if sum == archiveDigest {
			return nil
		}
	}
	return errors.New("it is not the archive that was signed; do not use it, and tell its publisher")
}
