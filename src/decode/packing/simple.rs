use crate::Result;
use crate::decode::sink::Packing;
use crate::grib::Headers;

pub(crate) fn parse(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    todo!()
}
