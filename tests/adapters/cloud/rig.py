"""Machines that only take notes, a small stack, and shorthands for the AWS API."""

from contextlib import contextmanager

import pytest
from botocore.exceptions import ClientError

from requorum_sandbox.waiting import wait_for

TEMPLATE = """
Transform: AWS::Serverless-2016-10-31
Parameters:
  Seconds: {Type: Number, Default: 60}
Resources:
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
  Failures: {Type: AWS::SQS::Queue}
  Layer: {Type: AWS::Serverless::LayerVersion, Properties: {ContentUri: layer}}
  Topic: {Type: AWS::SNS::Topic}
  Probe:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: probe
      Layers: [!Ref Layer]
      Handler: handler.handler
      Runtime: python3.13
      Timeout: !Ref Seconds
      Environment: {Variables: {TABLE: !Ref Table}}
      Policies: [DynamoDBWritePolicy: {TableName: !Ref Table}]
      EventInvokeConfig:
        DestinationConfig: {OnFailure: {Type: SQS, Destination: !GetAtt Failures.Arn}}
      Events:
        Ended:
          Type: EventBridgeRule
          Properties: {Pattern: {source: [aws.ec2], detail: {state: [terminated]}}}
        Often: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}
        Seldom: {Type: Schedule, Properties: {Schedule: rate(1 day), Input: '{"daily": true}'}}
Outputs:
  Table: {Value: !Ref Table}
"""

HANDLER = """
import os, sys, time

def handler(event, context):
    print("handling", event)
    if "raise" in event:
        raise ValueError(event["raise"])
    if "exit" in event:
        os._exit(3)
    time.sleep(event.get("sleep", 0))
    for key in event.get("write", []):
        import boto3
        item = {"pk": {"S": key}, "sk": {"S": "-"}}
        boto3.client("dynamodb").put_item(TableName=os.environ["TABLE"], Item=item)
    left = context.get_remaining_time_in_millis()
    return {"pid": os.getpid(), "left": left, "environment": dict(os.environ),
            "modules": list(sys.modules), "python": list(sys.version_info[:2])}
"""


class RecordingMachines:
    def __init__(self):
        self.calls = []

    def __getattr__(self, name):
        return lambda *arguments: self.calls.append((name, *arguments))

    def booted(self):
        return [call[1] for call in self.calls if call[0] == "boot"]


def write_stack(folder):
    (folder / "probe").mkdir()
    (folder / "probe/handler.py").write_text(HANDLER)
    (folder / "template.yaml").write_text(TEMPLATE)
    return folder / "template.yaml"


def until(condition):
    return wait_for(condition, "the cloud", timeout=60, pause=0.01)


@contextmanager
def refused(code, saying=""):
    with pytest.raises(ClientError) as caught:
        yield
    assert caught.value.response["Error"]["Code"] == code
    assert saying in caught.value.response["Error"]["Message"]


def tags(found):
    return [{"Key": key, "Value": value} for key, value in found.items()]


def instance(ec2, instance_id):
    return ec2.describe_instances(InstanceIds=[instance_id])["Reservations"][0]["Instances"][0]


def reach(ec2, instance_id, state):
    until(lambda: instance(ec2, instance_id)["State"]["Name"] == state)
    return instance_id


def run_instance(ec2, zone="eu-west-1a", **more):
    made = ec2.run_instances(MinCount=1, MaxCount=1, Placement={"AvailabilityZone": zone}, **more)
    return reach(ec2, made["Instances"][0]["InstanceId"], "running")


def volume(ec2, volume_id):
    return ec2.describe_volumes(VolumeIds=[volume_id])["Volumes"][0]


def new_volume(ec2, zone="eu-west-1a", tagged=None, **more):
    if tagged:
        more["TagSpecifications"] = [{"ResourceType": "volume", "Tags": tags(tagged)}]
    return ec2.create_volume(AvailabilityZone=zone, Size=1, **more)["VolumeId"]


def attach(ec2, volume_id, instance_id, device="/dev/sdf"):
    ec2.attach_volume(VolumeId=volume_id, InstanceId=instance_id, Device=device)
    until(lambda: volume(ec2, volume_id)["Attachments"][0]["State"] == "attached")


def change(action, name, *values, kind="A", ttl=10):
    records = [{"Value": value} for value in values]
    record = {"Name": name, "Type": kind, "TTL": ttl, "ResourceRecords": records}
    return {"Action": action, "ResourceRecordSet": record}


def item(pk, sk="-", **numbers):
    return {"pk": {"S": pk}, "sk": {"S": sk}} | {k: {"N": str(v)} for k, v in numbers.items()}
