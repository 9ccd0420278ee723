//! Which parameters of a URL's query may be stored and shown.
//!
//! A secret can have any name and any length, so a parameter is public only if its name is known to
//! choose a file.

/// Names that say which file is meant, whatever the length of their values.
const NAMING: &str = "dir directory file file_name filename filepath generation name path snapshot versionid";
/// Names that choose a part of a forecast or its form, as those of NOMADS's filter do.
const SELECTING: &str = "all_lev all_var area bbox bottomlat cycle dataset date day domain download east \
    edition end ens fh fhour fhr forecast format fxx grid hour hours id inline latitude lat leadtime leftlon \
    lev level levelist levels levtype lon longitude member model month north number package param parameter \
    product raw region resolution rightlon run south start step steps stream subregion time toplat type var \
    variable variables version west year";
/// A longer value of a selecting parameter may be a key to the file, as an `id` often is.
const LONGEST_SELECTION: usize = 10;
/// Parts of the names of parameters that grant access.
const GRANTING: &str = "sig token key secret auth pass pw cred session jwt code ticket hmac access appid";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

fn grants(name: &str) -> bool {
    GRANTING.split(' ').any(|part| name.contains(part))
}

fn name_and_value(parameter: &str) -> (String, &str) {
    let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
    (name.to_ascii_lowercase(), value)
}

/// The parameters of `query` that are safe to store. The user vouches for the names in `declared`.
pub(super) fn public_part(query: &str, declared: &[String]) -> String {
    // What stands beside a signature, such as its start and end, belongs to it.
    let is_signed = query.split('&').any(|parameter| name_and_value(parameter).0.contains("sig"));
    let is_public = |parameter: &&str| {
        let (name, value) = name_and_value(parameter);
        // A value with parameters of its own, such as another URL, may hold any secret.
        let is_nested =
            value.contains([';', '?', '@']) || ["%3F", "%3f", "%40"].iter().any(|it| value.contains(it));
        let is_switch = (name.starts_with("var_") || name.starts_with("lev_")) && value == "on";
        let selects = is_among(SELECTING, &name) && value.len() <= LONGEST_SELECTION && !is_signed;
        declared.contains(&name) || is_switch || (!is_nested && (selects || is_among(NAMING, &name)))
    };
    query.split('&').filter(is_public).collect::<Vec<_>>().join("&")
}

/// Whether a parameter that is not stored may choose the file, being no credential and no part of a signature.
pub(super) fn hides_choice(query: &str, declared: &[String]) -> bool {
    let public = public_part(query, declared);
    let hidden = query.split('&').filter(|parameter| !public.split('&').any(|kept| kept == *parameter));
    let mut names = hidden.map(|parameter| name_and_value(parameter).0);
    !names.clone().any(|name| name.contains("sig")) && !names.all(|name| grants(&name))
}

#[cfg(test)]
mod tests {
    use super::public_part;

    #[test]
    fn only_what_is_known_to_choose_a_file_is_public() {
        let nomads = "dir=%2Fgfs.20260101%2F00%2Fatmos&file=gfs.t00z.pgrb2.0p25.f000&var_TMP=on&lev_2_m_above_ground=on&subregion=&toplat=60&leftlon=-10";
        for (query, public) in [
            (nomads, nomads),
            ("date=20260101&step=6&pw=x", "date=20260101&step=6"),
            ("path=year=2026/a.grib&k=1&p=1&pin=1234&hunter2", "path=year=2026/a.grib"),
            ("filepw=x&name_pw=x&var_pw=x&downloadcode=x&id=1A2b3C4d5E6f", ""),
            ("file=a;pw=x&path=%2Fa%3Fpw%3Dx&name=ftp://me:x@host", ""),
            ("versionId=3&start=1&sig=x", "versionId=3"),
        ] {
            assert_eq!(public_part(query, &[]), public);
        }
        assert_eq!(public_part("Which=a&k=1", &["which".into()]), "Which=a");
    }
}
