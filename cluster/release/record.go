package release

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/internal/format"
)

// maxRecord bounds a revision once it is unpacked. Helm's own are at most 1 MiB while packed.
const maxRecord = 256 << 20

// Record is the part of Helm's JSON for a revision that crdsplit reads. Helm stores it, and also prints it
// for an install or an upgrade with -o json.
type Record struct {
	Version   int    `json:"version"`
	Namespace string `json:"namespace"`
	// ApplyMethod is "ssa" if Helm 4 applies the objects on the server's side.
	ApplyMethod string `json:"apply_method"`
	Info        struct {
		Status        Status `json:"status"`
		FirstDeployed string `json:"first_deployed"`
	} `json:"info"`
	Chart struct {
		Metadata ChartMetadata `json:"metadata"`
		// Values are the chart's defaults, to which Helm adds a key for each enabled subchart.
		Values json.RawMessage `json:"values"`
		Files  []struct {
			Name string `json:"name"`
			Data []byte `json:"data"`
		} `json:"files"`
	} `json:"chart"`
	Config   map[string]any `json:"config"`
	Manifest string         `json:"manifest"`
	Hooks    []Hook         `json:"hooks"`
}

// unpack returns the JSON of the revision. Helm compresses it and encodes that in base64, and the API
// encodes a Secret's data once more.
func (s storedObject) unpack() ([]byte, error) {
	packed, found, _ := unstructured.NestedString(s.Object, "data", "release")
	if !found {
		return nil, errors.New("it holds no release")
	}
	var reader io.Reader = strings.NewReader(packed)
	if s.driver == Secrets {
		reader = base64.NewDecoder(base64.StdEncoding, reader)
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, reader))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(unzipped, maxRecord+1))
	if len(data) > maxRecord {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", maxRecord>>20)
	}
	return data, err
}

// pack is the reverse of unpack.
func (s storedObject) pack(data []byte) error {
	var zipped bytes.Buffer
	writer, err := gzip.NewWriterLevel(&zipped, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = writer.Write(data)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	packed := base64.StdEncoding.EncodeToString(zipped.Bytes())
	if s.driver == Secrets {
		packed = base64.StdEncoding.EncodeToString([]byte(packed))
	}
	return unstructured.SetNestedField(s.Object, packed, "data", "release")
}

func (s storedObject) record() (*Record, error) {
	data, err := s.unpack()
	if err != nil {
		return nil, err
	}
	var record Record
	return &record, json.Unmarshal(data, &record)
}

// revision keeps what is small, because a cluster's revisions together may not fit in memory.
func (s storedObject) revision(parser *crdParser) (*Revision, error) {
	record, err := s.record()
	if err != nil {
		return nil, err
	}
	revision := &Revision{
		Number:    record.Version,
		Status:    record.Info.Status,
		Chart:     record.Chart.Metadata,
		Values:    record.Config,
		Namespace: record.Namespace,

		object:          s.GetName(),
		resourceVersion: s.GetResourceVersion(),
		stored:          s.GetCreationTimestamp().Time,
		carriedGroups:   format.CarriedGroups(record.Chart.Values),
		fromFlux:        strings.Contains(record.Manifest, "\n    "+fluxNameLabel+": "),
	}

	// The object's own time is by the server's clock, as those of CRDs are, so it is the better one.
	revision.installed = revision.stored
	if record.Version > 1 {
		revision.installed, _ = time.Parse(time.RFC3339, record.Info.FirstDeployed) // Zero stands for unknown.
	}

	for _, entry := range s.GetManagedFields() {
		if entry.Manager == cluster.FieldManager && entry.Time != nil {
			revision.edited = entry.Time.Time
		}
	}

	revision.CRDs, err = parser.inRecord(record)
	return revision, err
}

// inRecord returns the CRDs of a revision's manifest, hooks and crds/ folder.
func (p *crdParser) inRecord(record *Record) ([]CRD, error) {
	crds, err := p.parse(record.Manifest, InManifest)
	if err != nil {
		return nil, err
	}
	for _, hook := range record.Hooks {
		found, err := p.parse(hook.Manifest, InHook)
		if err != nil {
			return nil, err
		}
		for _, crd := range found {
			crd.DeletedBy = hook.deletedBy()
			crds = append(crds, crd)
		}
	}
	for _, file := range record.Chart.Files {
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(file.Name)))
		if strings.HasPrefix(file.Name, "crds/") && isManifest {
			// Helm skips crds/ on request and in upgrades, so a broken file there need not have stopped it.
			found, _ := p.parse(string(file.Data), InFolder)
			crds = append(crds, found...)
		}
	}
	return crds, nil
}
