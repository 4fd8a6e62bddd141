//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
)

// A record is Helm's JSON for one revision of a release.
type record = map[string]any

// A releaseSecret is the Secret in which Helm stores a record.
type releaseSecret struct {
	Metadata map[string]any    `json:"metadata"`
	Type     string            `json:"type"`
	Data     map[string][]byte `json:"data"`
}

func (st *stage) revisionPath(release string, revision int) string {
	return fmt.Sprintf("/api/v1/namespaces/%s/secrets/sh.helm.release.v1.%s.v%d", st.namespace, release, revision)
}

// readRevision returns a revision's Secret, and the record in it.
func (st *stage) readRevision(release string, revision int) (releaseSecret, record) {
	st.t.Helper()
	var secret releaseSecret
	if !st.cluster.get(st.t, st.revisionPath(release, revision), &secret) {
		st.t.Fatalf("%s has no revision %d", release, revision)
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	check(st.t, err)
	var stored record
	decoder := json.NewDecoder(unzipped)
	decoder.UseNumber()
	check(st.t, decoder.Decode(&stored))
	return secret, stored
}

// editRevision changes a stored record behind Helm's back.
func (st *stage) editRevision(release string, revision int, edit func(record)) {
	st.t.Helper()
	secret, stored := st.readRevision(release, revision)
	edit(stored)

	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	check(st.t, json.NewEncoder(writer).Encode(stored))
	check(st.t, writer.Close())
	secret.Data["release"] = base64.StdEncoding.AppendEncode(nil, zipped.Bytes())
	secret.Metadata["labels"].(map[string]any)["status"] = stored["info"].(record)["status"]
	code, body := st.cluster.call(st.t, http.MethodPut, st.revisionPath(release, revision), secret, nil)
	if code != http.StatusOK {
		st.t.Fatal(body)
	}
}

func setStatus(status string) func(record) {
	return func(stored record) { stored["info"].(record)["status"] = status }
}
