AWSTemplateFormatVersion: "2010-09-09"
Description: Runs a function of your own when requorum finishes or holds the repair of a cluster.

Parameters:
  Cluster:
    Type: String
    Default: prod
  FunctionArn:
    Type: String
    Description: The function to run. It gets the whole event, and may get one twice.

Resources:
  Rule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [requorum]
        detail-type: [RepairCompleted, RepairHeld]
        detail:
          cluster: [!Ref Cluster]
      Targets:
        - {Id: function, Arn: !Ref FunctionArn}

  Permission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref FunctionArn
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt Rule.Arn
