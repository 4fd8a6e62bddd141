package mirror

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/strictyaml"
)

var (
	chartName    = regexp.MustCompile(`^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*$`)
	groupName    = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)+$`)
	digestText   = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// bareRegistry matches "ghcr.io/org" and "localhost:5000", which as folders would be a mistake.
	bareRegistry = regexp.MustCompile(`^([\w-]+(\.[\w-]+)*\.[a-z]{2,}/.|[\w.-]+:\d+(/|$))`)
)

// checker finds the faults of a config. Each method takes the place in the file of what it checks.
type checker struct {
	*strictyaml.Faults
	config *Config
}

// check finds what is wrong with a config, without touching the network.
func (c *Config) check() error {
	check := checker{c.faults(), c}
	check.destination("destination", c.Destination)
	check.repository("repository", c.Repository)
	check.gate("breaking", c.Breaking)
	check.verify("verify", c.Verify)
	check.sign("sign", c.Sign)
	check.images("images", c.Images)
	check.connection()
	if len(c.Charts) == 0 {
		check.Add("charts", "charts is empty; list at least one, with its name and repo")
	}
	for i := range c.Charts {
		check.entry(entryKey(i), &c.Charts[i])
	}
	for i, shared := range c.Shared {
		check.shared(fmt.Sprintf("shared[%d]", i), shared)
	}
	if check.Err() == nil {
		check.collisions()
	}
	return check.Err()
}

// given reports whether the file has a key, even with no value.
func (c checker) given(at string) bool { return c.config.lines[at] > 0 }

func (c checker) destination(at, place string) {
	otherScheme := strings.Contains(c.config.locate(place), "://") && !strings.HasPrefix(place, oci.Scheme)
	switch {
	case place == "":
		c.Add(at, "destination is missing; write oci://HOST/PATH, or a folder for an OCI layout")
	case otherScheme, bareRegistry.MatchString(place), transport.CheckAddress(place) != nil:
		c.Add(at, "destination must start with oci:// for a registry, or with ./ for a folder")
	}
}

func (c checker) repository(at, address string) {
	if transport.CheckAddress(address) != nil || (packager.SplitOptions{Repository: address}).Check() != nil {
		c.Add(at, "repository must be oci://HOST/PATH")
	}
}

func (c checker) gate(at string, gate Gate) {
	if !slices.Contains([]Gate{"", GateReport, GateFailOnLoss, GateFail}, gate) {
		c.Add(at, "breaking is %s, %s or %s, not %q", GateReport, GateFailOnLoss, GateFail, gate)
	}
}

func (c checker) verify(at string, verify Verify) {
	if c.given(at) && verify.Keyring == "" && len(verify.Cosign) == 0 {
		c.Add(at, "verify would check nothing; give it a keyring or cosign's arguments")
	}
}

func (c checker) sign(at string, sign Sign) {
	switch {
	case (sign.Key == "") != (sign.Keyring == ""), sign.PassphraseEnv != "" && sign.Key == "":
		c.Add(at, "a provenance needs both the key's name as key and its file as keyring")
	case c.given(at) && sign.Key == "" && len(sign.Cosign) == 0:
		c.Add(at, "sign would sign nothing; give it a key and a keyring, or cosign's arguments")
	case sign.PassphraseEnv != "":
		c.variable(at, "passphraseEnv", sign.PassphraseEnv)
	}
}

func (c checker) images(at string, images Images) {
	if !c.given(at) && images.Destination == "" && images.Repository == "" && len(images.Platforms) == 0 {
		return
	}
	c.destination(at+".destination", images.Destination)
	c.repository(at+".repository", images.Repository)
	if err := oci.CheckPlatforms(images.Platforms); err != nil {
		c.Add(at+".platforms", "%w", err)
	}
}

func (c checker) connection() {
	if (c.config.CertFile == "") != (c.config.KeyFile == "") {
		c.Add("certFile", "a client certificate needs both certFile and keyFile")
	}
	for _, host := range sortedKeys(c.config.Credentials) {
		c.credential("credentials."+host, host, c.config.Credentials[host])
	}
	for _, host := range sortedKeys(c.config.Registries) {
		redirect := map[string]string{host: c.config.Registries[host]}
		if _, err := oci.NewClient(oci.Options{Registries: redirect}); err != nil {
			c.Add("registries."+host, "%w", err)
		}
	}
}

func (c checker) credential(at, host string, credential Credential) {
	if strings.ContainsAny(host, "/@") {
		c.Add(at, "credentials go under a host or host:port, without a scheme or a path")
	}
	if (credential.Username == "") == (credential.UsernameEnv == "") {
		c.Add(at, "a login needs either username or usernameEnv")
	}
	if credential.UsernameEnv != "" {
		c.variable(at, "usernameEnv", credential.UsernameEnv)
	}
	c.variable(at, "passwordEnv", credential.PasswordEnv)
}

// variable never quotes the value, which may be the secret itself.
func (c checker) variable(at, key, value string) {
	if !variableName.MatchString(value) {
		c.Add(at+"."+key, "%s must be the name of an environment variable, without a $", key)
	}
}

func (c checker) entry(at string, entry *Entry) {
	c.name(at+".name", entry.Name)
	if entry.CRDsName != "" {
		c.name(at+".crdsName", entry.CRDsName)
	}
	if entry.Repo == "" {
		c.Add(at, "repo is missing; write a Helm repository's URL, oci://HOST/PATH, git+URL//PATH or a folder")
	}
	if err := transport.CheckAddress(entry.Repo); err != nil {
		c.Add(at+".repo", "%w", err)
	}
	if entry.Versions != "" {
		c.versionRange(at+".versions", entry.Versions)
	}
	if entry.Limit < 0 {
		c.Add(at+".limit", "limit must be 1 or more, or left out")
	}
	if entry.Digest != "" && !digestText.MatchString(entry.Digest) {
		c.Add(at+".digest", "a digest is sha256: followed by 64 hexadecimal digits")
	}
	if entry.Digest != "" && entry.Limit > 1 {
		c.Add(at+".limit", "a digest pins one version; leave limit out")
	}
	c.gate(at+".breaking", entry.Breaking)
	for i, accepted := range entry.Accept {
		c.versionRange(fmt.Sprintf("%s.accept[%d]", at, i), accepted)
	}
	c.verify(at+".verify", entry.Verify)
	c.imageFilter(at+".images", entry.Images)
}

func (c checker) versionRange(at, text string) {
	if _, err := semver.NewConstraint(text); err != nil {
		c.Add(at, `%q is not a version or a range; write 1.2.3, ^1.2 or ">=1.2 <2"`, text)
	}
}

func (c checker) imageFilter(at string, filter ImageFilter) {
	if len(filter.Include) > 0 && !c.config.mirrorsImages() {
		c.Add(at, "no image is mirrored until the file has `images: {destination: oci://HOST/PATH}`")
	}
	for i, image := range filter.Include {
		if _, err := oci.ParseImageName(image); err != nil {
			c.Add(fmt.Sprintf("%s.include[%d]", at, i), "%w", err)
		}
	}
}

func (c checker) shared(at string, shared Shared) {
	c.name(at+".name", shared.Name)
	if len(shared.Groups) == 0 {
		c.Add(at, "groups is missing; list the API groups to publish, such as services.k8s.aws")
	}
	for i, group := range shared.Groups {
		if !groupName.MatchString(group) {
			c.Add(fmt.Sprintf("%s.groups[%d]", at, i),
				"%q is not an API group; write it with its dots, such as services.k8s.aws", group)
		}
	}
	charts := c.config.entryNames()
	if shared.From == "" {
		c.Add(at, "from is missing; name the chart to take the CRDs from")
	} else if !slices.Contains(charts, shared.From) {
		c.Add(at+".from", "%q is not under charts; %s", shared.From, strictyaml.Suggest(shared.From, charts))
	}
}

func (c checker) name(at, name string) {
	if name == "" {
		c.Add(at, "name is missing")
	} else if !chartName.MatchString(name) {
		c.Add(at, "%q cannot name a chart in a registry, which takes lower-case letters, digits and separators", name)
	}
}

// collisions refuses two charts under one name. It goes by the file alone, so every shard gives
// the same answer, and a chart that gains its first CRD cannot take a name that is in use.
func (c checker) collisions() {
	owners := map[string]string{}
	claim := func(at, name, owner, remedy string) {
		if first, taken := owners[name]; taken && first != owner {
			c.Add(at, "%w: %s and %s would both be published as %s; %s", ErrCollision, first, owner, name, remedy)
			return
		}
		owners[name] = owner
	}
	for _, entry := range c.config.Charts {
		owners[entry.Name] = "the chart " + entry.Name
	}
	for i, entry := range c.config.Charts {
		remedy := fmt.Sprintf("give this entry another crdsName, such as %s-split-crds", entry.Name)
		claim(entryKey(i)+".crdsName", entry.companion(), "the companion of "+entry.Name, remedy)
	}
	for i, shared := range c.config.Shared {
		owner := fmt.Sprintf("shared chart number %d", i+1)
		claim(fmt.Sprintf("shared[%d].name", i), shared.Name, owner, "rename it, or set crdsName on the other")
	}
}

func (c *Config) entryNames() []string {
	names := make([]string, len(c.Charts))
	for i := range c.Charts {
		names[i] = c.Charts[i].Name
	}
	return names
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
