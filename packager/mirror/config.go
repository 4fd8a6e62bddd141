package mirror

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/crdsplit/crdsplit/internal/versions"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/strictyaml"
)

// Config is the content of crdsplit.yaml.
type Config struct {
	// Destination is "oci://HOST/PATH", or an OCI layout folder.
	Destination string `yaml:"destination"`
	// Repository is the address at which users reach the mirror, which the
	// charts name. Default: Destination, if that is a registry.
	Repository string `yaml:"repository"`
	// Breaking is the default of each entry's Breaking.
	Breaking Gate `yaml:"breaking"`
	// Verify has the checks for the entries that do not name their own.
	Verify Verify `yaml:"verify"`
	// Sign says how to sign what is published. Default: not at all.
	Sign Sign `yaml:"sign"`
	// Images says where the charts' images go. Default: they are not mirrored.
	Images Images `yaml:"images"`

	// Credentials, by host or host:port, come before the user's stored logins.
	Credentials map[string]Credential `yaml:"credentials"`
	// Registries gives, for a registry's host, the HOST/PATH to fetch its content from instead.
	Registries map[string]string `yaml:"registries"`
	// CAFile holds more certificates to trust. CertFile and KeyFile hold a client certificate.
	CAFile   string `yaml:"caFile"`
	CertFile string `yaml:"certFile"`
	KeyFile  string `yaml:"keyFile"`

	Charts []Entry  `yaml:"charts"`
	Shared []Shared `yaml:"shared"`

	// Path is the file that the config came from. Relative paths start at its
	// folder. Default: they start at the current folder.
	Path string `yaml:"-"`
	// lines is nil for a config that was built in code.
	lines strictyaml.Lines
}

// Entry selects versions of one upstream chart and says how to split them.
type Entry struct {
	Name string `yaml:"name"`
	// Repo is a Helm repository's URL, "oci://HOST/PATH", "git+URL//PATH" or a folder.
	Repo string `yaml:"repo"`
	// Versions is a version or a range. Default: the newest.
	Versions string `yaml:"versions"`
	// Limit keeps the newest N of Versions. Default: all that a range admits.
	Limit int `yaml:"limit"`
	// Digest pins the archive of one version, whatever the repository says.
	Digest string `yaml:"digest"`
	// ValuesFiles feed the proof and the search for images. They never enter a chart.
	ValuesFiles []string `yaml:"valuesFiles"`

	// These are as in [packager.SplitOptions].
	CRDsName          string          `yaml:"crdsName"`
	CRDValues         packager.Values `yaml:"crdValues"`
	KubeVersion       string          `yaml:"kubeVersion"`
	APIVersions       []string        `yaml:"apiVersions"`
	StripDescriptions bool            `yaml:"stripDescriptions"`

	// Breaking says what a breaking CRD change does. Default: the config's.
	Breaking Gate `yaml:"breaking"`
	// Accept has the versions and ranges to publish in spite of breaking changes.
	Accept []string `yaml:"accept"`
	// Verify says which signatures upstream must have. Default: the config's.
	Verify Verify `yaml:"verify"`
	// Images adds to and takes from the images that are found in the chart.
	Images ImageFilter `yaml:"images"`
}

// Gate says what a new version's breaking CRD changes do.
type Gate string

// The gates. The default is GateReport.
const (
	GateReport     Gate = "report"       // publish, and list the changes
	GateFailOnLoss Gate = "fail-on-loss" // hold back what loses data, or what the API server rejects
	GateFail       Gate = "fail"         // hold back every breaking change
)

// Verify names the signatures that an upstream chart must have.
type Verify struct {
	// Keyring is a file of public keys, one of which must have signed the provenance.
	Keyring string `yaml:"keyring"`
	// Cosign holds the arguments of a `cosign verify` that must succeed.
	Cosign []string `yaml:"cosign"`
}

// Sign names the signatures that published charts get. It never holds a secret.
type Sign struct {
	// Key names the key of the provenances, by a part of its user ID or by its fingerprint.
	Key string `yaml:"key"`
	// Keyring is the file that holds that secret key.
	Keyring string `yaml:"keyring"`
	// PassphraseEnv is the variable that holds its passphrase. Default: HELM_KEY_PASSPHRASE.
	PassphraseEnv string `yaml:"passphraseEnv"`
	// Cosign holds the arguments of `cosign sign`.
	Cosign []string `yaml:"cosign"`
}

// Images says where and how the charts' images are mirrored.
type Images struct {
	// Destination is "oci://HOST/PATH", or an OCI layout folder, which may be the charts' own.
	Destination string `yaml:"destination"`
	// Repository is the address at which clusters reach the images, which the relocation values
	// name. Default: Destination if that is a registry, and else the charts' repository.
	Repository string `yaml:"repository"`
	// Platforms are those to copy, such as "linux/amd64". Default: all.
	Platforms []string `yaml:"platforms"`
}

// ImageFilter changes which images of one chart are mirrored.
type ImageFilter struct {
	// Include has images to mirror though the chart does not render them.
	Include []string `yaml:"include"`
	// Exclude has patterns of images to leave out, in which * matches any text.
	Exclude []string `yaml:"exclude"`
}

// Shared is a standalone chart of the API groups that several charts carry.
type Shared struct {
	Name   string   `yaml:"name"`
	Groups []string `yaml:"groups"`
	// From is the chart whose copies and versions it takes.
	From string `yaml:"from"`
}

// Credential says where a host's login is. It never holds a secret.
type Credential struct {
	// Username is the user, or UsernameEnv the variable that holds it.
	Username    string `yaml:"username"`
	UsernameEnv string `yaml:"usernameEnv"`
	// PasswordEnv is the variable that holds the password or token.
	PasswordEnv string `yaml:"passwordEnv"`
}

// LoadConfig reads and checks a crdsplit.yaml file of up to 32 MiB. Its error has a line for each
// fault, which starts with the file and the line.
func LoadConfig(path string) (*Config, error) {
	text, err := strictyaml.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParseConfig(path, text)
}

// ParseConfig is [LoadConfig] for a file's text. The path goes into error messages and
// [Config.Path], and is not read.
func ParseConfig(path string, text []byte) (*Config, error) {
	config := &Config{Path: path}
	lines, err := strictyaml.Decode(path, text, config)
	if err != nil {
		return nil, err
	}
	config.lines = lines
	if err := config.check(); err != nil {
		return nil, err
	}
	return config, nil
}

// LockPath returns where the config's lock file belongs: crdsplit.lock beside
// crdsplit.yaml, and prod.lock beside prod.yaml.
func (c *Config) LockPath() string {
	path := cmp.Or(c.Path, "crdsplit")
	if ext := filepath.Ext(path); ext != ".lock" {
		path = strings.TrimSuffix(path, ext)
	}
	return path + ".lock"
}

// locate returns an address as it is, and a path as seen from the current folder.
func (c *Config) locate(place string) string {
	place = strings.TrimPrefix(place, "file://")
	if place == "" || strings.Contains(place, "://") || strings.HasPrefix(place, "git+") || filepath.IsAbs(place) {
		return place
	}
	return filepath.Join(filepath.Dir(c.Path), place)
}

// repository returns the address that the published charts name, if any.
func (c *Config) repository() string { return firstRegistry(c.Repository, c.Destination) }

// imageRepository returns the address that relocation values name, if any.
func (c *Config) imageRepository() string {
	return firstRegistry(c.Images.Repository, c.Images.Destination, c.repository())
}

func firstRegistry(places ...string) string {
	for _, place := range places {
		if strings.HasPrefix(place, oci.Scheme) {
			return strings.TrimRight(place, "/")
		}
	}
	return ""
}

func (c *Config) mirrorsImages() bool { return c.Images.Destination != "" }

func (c *Config) faults() *strictyaml.Faults { return strictyaml.NewFaults(c.Path, c.lines) }

// entryKey returns the place of an entry in the file.
func entryKey(i int) string { return fmt.Sprintf("charts[%d]", i) }

func (e *Entry) companion() string { return cmp.Or(e.CRDsName, e.Name+"-crds") }

// limit returns how many versions the entry takes, and 0 for all.
func (e *Entry) limit() int {
	if e.Versions == "" {
		return max(e.Limit, 1)
	}
	return e.Limit
}

// precision ranks an entry that pins a version over one that names it, and that over a range.
func (e *Entry) precision() int {
	if e.Digest != "" {
		return 2
	}
	if _, err := semver.StrictNewVersion(strings.TrimPrefix(e.Versions, "v")); err == nil {
		return 1
	}
	return 0
}

// admits reports whether a version is in the entry's range.
func (e *Entry) admits(version string) bool {
	return e.Versions == "" || e.Versions == version || inRange(e.Versions, version)
}

// accepts reports whether Accept covers a version. There, "1.2" is the version 1.2.0 and no range.
func (e *Entry) accepts(version string) bool {
	return slices.ContainsFunc(e.Accept, func(accepted string) bool {
		if _, err := semver.NewVersion(accepted); err == nil {
			return versions.Strict(accepted) == versions.Strict(version)
		}
		return inRange(accepted, version)
	})
}

func inRange(versionRange, version string) bool {
	constraint, rangeErr := semver.NewConstraint(versionRange)
	parsed, versionErr := semver.NewVersion(version)
	return rangeErr == nil && versionErr == nil && constraint.Check(parsed)
}
