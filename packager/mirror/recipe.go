package mirror

import (
	"cmp"
	"encoding/json"
	"net/url"
	"reflect"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/publisher"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

// recipe is an entry with its files read and its defaults filled in.
type recipe struct {
	*Entry
	// key is the entry's place in the config.
	key string
	// publicRepo is Repo without its secrets.
	publicRepo string
	split      packager.SplitOptions
	gate       Gate
	policy     sign.Policy
	// policyDigest is empty if the policy asks for nothing.
	policyDigest string
	// imageOptions is a digest of all that decides which images the chart has. It is empty if no
	// images are mirrored.
	imageOptions string
}

func (r *run) newRecipe(key string, entry *Entry) (*recipe, error) {
	var files []string
	for _, file := range entry.ValuesFiles {
		files = append(files, r.config.locate(file))
	}
	values, err := packager.ReadValues(files, nil)
	if err != nil {
		return nil, r.config.fault(key+".valuesFiles", err)
	}
	recipe := &recipe{
		Entry:      entry,
		key:        key,
		publicRepo: withoutSecrets(entry.Repo),
		gate:       cmp.Or(entry.Breaking, r.config.Breaking, GateReport),
		policy:     overridden(r.Verify, r.config.policy(entry.Verify)),
		split: packager.SplitOptions{
			CRDsName:          entry.CRDsName,
			Repository:        r.config.repository(),
			CRDValues:         entry.CRDValues,
			Values:            values,
			KubeVersion:       entry.KubeVersion,
			APIVersions:       entry.APIVersions,
			StripDescriptions: entry.StripDescriptions,
			Workers:           r.Workers,
		},
	}
	recipe.policyDigest, err = recipe.policy.Digest()
	if err != nil {
		return nil, r.config.fault(key+".verify", err)
	}
	if r.config.mirrorsImages() {
		recipe.imageOptions, err = recipe.digestImageOptions()
	}
	return recipe, err
}

func (r *recipe) digestImageOptions() (string, error) {
	options, err := json.Marshal(struct {
		Values      packager.Values `json:"values,omitempty"`
		KubeVersion string          `json:"kubeVersion,omitempty"`
		APIVersions []string        `json:"apiVersions,omitempty"`
		Include     []string        `json:"include,omitempty"`
		Exclude     []string        `json:"exclude,omitempty"`
	}{r.split.Values, r.KubeVersion, r.APIVersions, r.Images.Include, r.Images.Exclude})
	return digest.FromBytes(options).String(), err
}

// optionsDigest returns the digest of the options that shape a chart, or the shared chart of the
// given groups, in a mirror at the given address. It is empty if they cannot be written down,
// which the split then reports.
func (r *recipe) optionsDigest(repository string, sharedGroups []string) string {
	opts := r.split
	opts.Repository = repository
	origin, _ := publisher.OriginOf(source.Listing{Name: r.Name}, opts, sharedGroups...)
	return origin.Options
}

// gates reports whether breaking changes can hold a version back.
func (r *recipe) gates(version string) bool { return r.gate != GateReport && !r.accepts(version) }

// agreesWith reports whether two recipes would do the same with a version.
func (r *recipe) agreesWith(other *recipe, version string) bool {
	sameGate := r.gates(version) == other.gates(version) && (!r.gates(version) || r.gate == other.gate)
	return sameGate && r.policyDigest == other.policyDigest && r.imageOptions == other.imageOptions &&
		reflect.DeepEqual(r.split, other.split)
}

// withoutSecrets drops an address's login and query.
func withoutSecrets(repo string) string {
	if !strings.Contains(repo, "://") {
		return repo
	}
	address, err := url.Parse(repo)
	if err != nil {
		return ""
	}
	public := url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}
	return strings.TrimRight(public.String(), "/")
}
